defaults: [atari, _self_]

game: montezuma_revenge  # ROM id in ale-py
