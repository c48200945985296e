title: "Figure 5: transfer on OrangeTree (a re-creation)"
seeds: 5
# A final return is the mean of the last 20 updates, so it averages over the entire adaptation phase.
overrides: [env=orange_tree, credit=conspec_eq2, updates=20]

conditions:
  trained:
    label: ConSpec in training
    overrides: [updates=400]
    presets: {paper: [updates=1500]}
  same:
    label: "Training room, held"
    overrides: [hold_backbone=true, credit.held_fixed=true]
    takes: {init_from: trained}
  black:
    label: "Flat objects black, held"
    overrides: [env.variant=black, hold_backbone=true, credit.held_fixed=true]
    takes: {init_from: trained}
  all_black:
    label: "Both objects black, held"
    overrides: [env.variant=all_black, hold_backbone=true, credit.held_fixed=true]
    takes: {init_from: trained}
  new_room:
    label: "New room, held"
    overrides: [env.variant=new_room, hold_backbone=true, credit.held_fixed=true]
    takes: {init_from: trained}
  adapted:
    label: "New room, adapting with the bonus"
    overrides: [env.variant=new_room, credit.held_fixed=true]
    takes: {init_from: trained}
  unpaid:
    label: "New room, adapting without it"
    overrides: [env.variant=new_room, credit=none]
    takes: {init_from: trained}
  scratch:
    label: "New room, from scratch"
    overrides: [env.variant=new_room]

panels:
  - {kind: prototypes, title: Flat objects black, conditions: [black]}
  - {kind: prototypes, title: New room, conditions: [adapted]}
  - {kind: curves, title: Zero-shot, conditions: [same, black, all_black, new_room]}
  - {kind: curves, title: Few-shot, conditions: [adapted, unpaid, scratch]}
  - {kind: curves, title: The prototypes' separation, y: separation, conditions: [same, black, all_black, new_room]}

claims:
  - claim: The agent solves the task zero-shot with black flat objects (a median return of at least 8).
    check: final_return
    conditions: [black]
    at_least: 8
  - claim: It does so with both objects black, when colour gives nothing away (at least 8).
    check: final_return
    conditions: [all_black]
    at_least: 8
  - claim: With its prototypes fixed, it adapts to the new room in 20 updates (at least 7, averaged over them).
    check: final_return
    conditions: [adapted]
    at_least: 7
