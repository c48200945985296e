"""The paper's tasks as Gymnasium environments. Importing this package registers them."""

import gymnasium

gymnasium.register(
    "KeyToDoor-v0",
    entry_point="conspec_envs.key_to_door.env:KeyToDoorEnv",
    vector_entry_point="conspec_envs.key_to_door.env:KeyToDoorVectorEnv",
)
gymnasium.register(
    "OrangeTree-v0",
    entry_point="conspec_envs.orange_tree.env:OrangeTreeEnv",
    vector_entry_point="conspec_envs.orange_tree.env:OrangeTreeVectorEnv",
)
