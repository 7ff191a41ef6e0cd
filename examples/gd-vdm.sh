#!/usr/bin/env bash
# GD-VDM's four stages at its own settings. ROOT holds images/SEQUENCE/*.png and depth/SEQUENCE/*.png.
# Further keys go to every stage: examples/gd-vdm.sh ROOT max_train_steps=20000 num_inference_steps=50
# Run it again to go on after a break.
set -euo pipefail
root=${1:?usage: gd-vdm.sh ROOT [key=value ...]}
shift
reel=${REEL:-reel}
out=$root/out
training=(output_dir="$out" batch_size=9 learning_rate=1e-4 max_train_steps=1300000 checkpoint_every=5000
    checkpointing_limit=2 milestone_every=50000 sample_every=50000 seed=42)

# 1. Learn to make depth clips.
"$reel" train model=vdm data="$root/depth" run_name=depth "${training[@]}" "$@"

# 2. Pass the real depth through that network, so that the next one trains on what it will be given.
"$reel" denoise model=vdm weights="$out/depth/final" data="$root/depth" out="$root/denoised_depth" "$@"

# 3. Learn to turn depth into colour. The part that reads depth starts as the first network.
"$reel" train model=vid2vid data="$root/images" condition_data="$root/denoised_depth" run_name=colour \
    condition_weights="$out/depth/final" warmup_iters=300 "${training[@]}" "$@"

# 4. Generate depth, then colour from it.
"$reel" generate model=vdm weights="$out/depth/final" out="$out/depth.safetensors" "$@"
"$reel" generate model=vid2vid weights="$out/colour/final" condition="$out/depth.safetensors" out="$out/colour.gif" "$@"
