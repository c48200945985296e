# A reimplementation of the paper's 3D task. docs/orange-tree.md describes it.
name: orange_tree
variant: train  # train, black (the flat objects), all_black (both objects) or new_room
size: 84        # frame height and width in pixels

when:
  backbone=synthrs:
    synthrs_gate: softmax
  preset=laptop:
    env: {size: 42}
