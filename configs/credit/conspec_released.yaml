# Follows the authors' released code where it differs from the paper. See docs/departures.md.
defaults: [conspec_eq2, _self_]

name: conspec_released
projection: per_prototype     # a separate MLP g for each prototype
projection_output_relu: true  # apply a ReLU to the output of g
store_every: 2                # store every second success and every second failure
orthogonality: whole          # each prototype's loss includes the whole orthogonality term
freeze_after: 26              # consecutive gradient steps above the threshold before a prototype freezes
freeze_on_absolute: true      # compute the freezing margin from absolute peak scores
paying: frozen                # only frozen prototypes give intrinsic reward

when:
  preset=laptop:
    credit: {prototypes: 8, hold_policy_until_full: false}
