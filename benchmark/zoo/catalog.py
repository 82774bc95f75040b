"""The built-in models. docs/models.md gives each one's source and deviations."""

from bearingbench.zoo.entry import ModelEntry

_PROPOSED = "bearingbench.proposed"
_BASELINES = "bearingbench.baselines"

BUILT_IN = (
    ModelEntry(
        "mom-masa-lstm",
        f"{_PROPOSED}.mom_masa_lstm:MOMMASALSTM",
        "paper",
        "Lai et al. 2025",
        "lai2025",
        search_space={
            "kernel_size": [2, 3, 4, 5],
            "experts": [1, 3, 5, 7],
            "heads": [2, 4, 6, 8, 10],
            "state": [32, 64, 128, 256, 512],
        },
    ),
    ModelEntry(
        "mdw-mamba",
        f"{_PROPOSED}.mdw_mamba:MDWMamba",
        "paper",
        "Cui et al. 2026",
        "cui2026",
        bf16=True,
        search_space={
            "depth": [1, 2, 4, 8],
            "kernel_size": [3, 5, 7],
            "state": [8, 16, 32],
            "wavelet": ["db1", "db2", "db4"],
        },
    ),
    ModelEntry(
        "specnet",
        f"{_PROPOSED}.specnet:SpecNet",
        "original",
        "bearingbench",
        "bearingbench",
        developed_on=("cwru", "hitsm"),
    ),
    ModelEntry("wdcnn", f"{_BASELINES}.wdcnn:WDCNN", "third-party", "Zhang et al. 2017", "zhang2017"),
    ModelEntry("resnet18", f"{_BASELINES}.resnet18:resnet18", "library", "He et al. 2016", "he2016"),
    ModelEntry(
        "resnet18-1d", f"{_BASELINES}.resnet18_1d:ResNet1d", "third-party", "He et al. 2016", "he2016"
    ),
    ModelEntry("tar", f"{_BASELINES}.tar:TAR", "reconstruction", "Hou et al. 2023", "hou2023"),
    ModelEntry("swin", f"{_BASELINES}.swin:swin", "library", "Liu et al. 2021", "liu2021"),
    ModelEntry(
        "resnest", f"{_BASELINES}.resnest:resnest", "library", "Zhang et al. 2022", "zhang2022resnest"
    ),
    ModelEntry(
        "pffnet",
        f"{_BASELINES}.pffnet:PFFNet",
        "reconstruction",
        "as described by Lai et al. 2025",
        "lai2025",
    ),
    ModelEntry(
        "dpmarn",
        f"{_BASELINES}.dpmarn:DPMARN",
        "reconstruction",
        "as described by Lai et al. 2025",
        "lai2025",
    ),
    ModelEntry(
        "dca-bigru", f"{_BASELINES}.dca_bigru:DCABiGRU", "authors' code", "Zhang et al. 2022", "zhang2022dca"
    ),
    ModelEntry("mscnn", f"{_BASELINES}.mscnn:MSCNN", "third-party", "Jiang et al. 2019", "jiang2019"),
    ModelEntry("cnn-lstm", f"{_BASELINES}.cnn_lstm:CNNLSTM", "paper", "Kim and Cho 2019", "kim2019"),
    ModelEntry(
        "envelope-rf",
        f"{_BASELINES}.envelope_rf:envelope_rf",
        "authors' code",
        "Vieira et al. 2025",
        "vieira2025",
    ),
)
