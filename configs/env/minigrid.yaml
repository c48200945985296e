# MiniGrid and BabyAI. The agent observes the view, the direction and the mission.
defaults: [gymnasium, _self_]

id: MiniGrid-DoorKey-5x5-v0  # any MiniGrid or BabyAI id
success: return              # only a success has a positive return
success_return: 1.0e-6
