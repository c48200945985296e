# @package auxiliary.cumulant_values
weight: 0.1
attach: recurrent
heads: 8
