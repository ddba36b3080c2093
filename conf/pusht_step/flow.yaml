# @package _global_
defaults: [chunks, _self_]
model:
  head: flow
