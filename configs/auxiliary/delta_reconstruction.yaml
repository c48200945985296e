# @package auxiliary.delta_reconstruction
weight: 1.0
attach: recurrent
