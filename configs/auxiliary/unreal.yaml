# UNREAL's three tasks (Jaderberg et al. 2017).
defaults: [pixel_control, skewed_reward, value_replay]
