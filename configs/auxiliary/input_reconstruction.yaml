# @package auxiliary.input_reconstruction
weight: 1.0
attach: recurrent
