# POPGym's partially observable tasks.
defaults: [gymnasium, _self_]

id: popgym-RepeatFirstEasy-v0  # any POPGym id
