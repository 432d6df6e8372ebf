"""The pretrained models that `callprint models download` fetches from their makers."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Pretrained:
    """`name` is the file, or the folder that a zip archive unpacks to; `sha256` is that of the download."""

    name: str
    url: str
    sha256: str
    title: str
    profile: str  # the least profile that cannot do without it

    def path(self, models_dir: Path) -> Path:
        return models_dir / self.name

    def installed(self, models_dir: Path) -> bool:
        return self.path(models_dir).exists()


CAMPPLUS = Pretrained(
    name="campplus_cn_en_common.pt",
    url="https://www.modelscope.cn/models/iic/speech_campplus_sv_zh_en_16k-common_advanced"
    "/resolve/master/campplus_cn_en_common.pt",
    sha256="92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",
    title="3D-Speaker CAM++",
    profile="fast",
)
VOSK = Pretrained(
    name="vosk-model-small-en-us-0.15",
    url="https://alphacephei.com/vosk/models/vosk-model-small-en-us-0.15.zip",
    sha256="30f26242c4eb449f948e42cb302dd7a686cb29a3423a8367f99ff41780942498",
    title="Vosk small English",
    profile="full",
)
MODELS = (CAMPPLUS, VOSK)
