name: key_to_door
keys: 4           # number of keys, 1 to 8; the paper uses up to 4
wait: null        # steps in each waiting room; null is the paper's 45, or 85 with one key
apple_reward: 0   # reward per apple, a distractor; success still requires the exit door

when:
  preset=laptop,paper:
    encoder: {name: board}
    data_episodes: 10000
    rma_convolutions: [16, 32]  # on larger images, RMA's original encoder would have over 100 million weights
  preset=paper:
    encoder: {channels: 32, width: 512}
    projection_width: 1010
