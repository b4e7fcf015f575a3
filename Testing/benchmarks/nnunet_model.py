"""nnU-Net v2's own predictor at its cheapest: one fold, no mirroring. Runs in the peers' environment.

    nnunet_model.py FOLDER PLAN              make a model folder with the published liver plans and random weights
    nnunet_model.py FOLDER PLAN SCAN OUTPUT  segment with it

The time does not depend on the weights, and the result means nothing.
"""

import json
import os
import sys
from pathlib import Path

import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

SPACINGS_MM = {"3d_lowres": [2.47, 1.9, 1.9], "3d_fullres": [1.0, 0.77, 0.77]}


def make(folder: Path, plan: str) -> None:
    """Write the files that the predictor reads."""
    network = {
        "n_stages": 6,
        "features_per_stage": [32, 64, 128, 256, 320, 320],
        "conv_op": "torch.nn.Conv3d",
        "kernel_sizes": [[3] * 3] * 6,
        "strides": [[1] * 3] + [[2] * 3] * 5,
        "n_conv_per_stage": [2] * 6,
        "n_conv_per_stage_decoder": [2] * 5,
        "conv_bias": True,
        "norm_op": "torch.nn.InstanceNorm3d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }
    kind, imported = "dynamic_network_architectures.architectures.unet.PlainConvUNet", ["conv_op", "norm_op", "nonlin"]
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": [128] * 3,
        "spacing": SPACINGS_MM[plan],
        "normalization_schemes": ["CTNormalization"],
        "use_mask_for_norm": [False],
        "architecture": {"network_class_name": kind, "arch_kwargs": network, "_kw_requires_import": imported},
    }
    for what, order in (("data", 3), ("seg", 1), ("probabilities", 1)):
        configuration[f"resampling_fn_{what}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{what}_kwargs"] = {
            "is_seg": what == "seg",
            "order": order,
            "order_z": 0,
            "force_separate_z": None,
        }
    plans = {
        "transpose_forward": [0, 1, 2],
        "transpose_backward": [0, 1, 2],
        "image_reader_writer": "SimpleITKIO",
        "configurations": {plan: configuration},
        "foreground_intensity_properties_per_channel": {
            "0": {"mean": 99, "std": 39, "percentile_00_5": -17, "percentile_99_5": 201}
        },
    }
    dataset = {
        "channel_names": {"0": "CT"},
        "labels": {"background": 0, "liver": 1, "tumour": 2},
        "file_ending": ".nii.gz",
    }
    (folder / "fold_0").mkdir(parents=True)
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    weights = get_network_from_plans(kind, network, imported, 1, 3, deep_supervision=False).state_dict()
    checkpoint = {"trainer_name": "nnUNetTrainer", "init_args": {"configuration": plan}, "network_weights": weights}
    torch.save(checkpoint, folder / "fold_0" / "checkpoint_final.pth")


def segment(folder: Path, scan: str, output: str) -> None:
    """Predict in this one process, with every core."""
    torch.set_num_threads(os.cpu_count() or 1)
    predictor = nnUNetPredictor(use_mirroring=False, perform_everything_on_device=False, device=torch.device("cpu"))
    predictor.initialize_from_trained_model_folder(str(folder), (0,))
    image, properties = predictor.plans_manager.image_reader_writer_class().read_images([scan])
    predictor.predict_single_npy_array(image, properties, output_file_truncated=output.removesuffix(".nii.gz"))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        make(Path(sys.argv[1]), sys.argv[2])
    else:
        segment(Path(sys.argv[1]), *sys.argv[3:])
