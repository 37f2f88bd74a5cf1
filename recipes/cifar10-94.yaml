# After Jordan's CIFAR-10 speed run, which reaches 94% with a batch of 2,000 and an optimizer of its own.
# On all of CIFAR-10 it has not been run to the end with sculler.
model: whitened_cnn
global_batch_size: 500
img_size: 32
crop_pct: 1
mean: [0.4914, 0.4822, 0.4465]
std: [0.247, 0.2435, 0.2616]
opt: muon
lr: 0.04
momentum: 0.6
opt_betas: [0.8, 0.95]
weight_decay: 0.3
epochs: 8
sched: poly
decay_rate: 1
warmup_epochs: 0
sched_on_updates: true
smoothing: 0.2
train_crop_mode: pad
crop_padding: 2
alternate_flips: true
color_jitter: 0
tta: 6
val_interval: 2
