# The policy-invariant intrinsic reward.
defaults: [conspec_eq2, _self_]

name: conspec_eq3
equation: 3  # the potential-based intrinsic reward

when:
  env=key_to_door:
    credit: {lam: 1.0}
  env=gymnasium:
    credit: {pay_once: false}  # it applies to equation 2 alone
