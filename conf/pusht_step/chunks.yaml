# @package _global_
defaults: [plain, _self_]
model:
  chunk: 8
