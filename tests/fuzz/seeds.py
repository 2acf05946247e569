"""Writes each parser's first inputs, and a dictionary of the words in its source.

seeds.py FOLDER    (from the repository's root)
"""

import json
import re
import struct
import sys
from pathlib import Path

import onnx_seeds

DATA = Path("tests/data")
SOURCES = {
    "cfg": "net/src/import/darknet/*.cpp",
    "weights": "net/src/import/darknet/*.cpp",
    "onnx": "net/src/import/onnx/**/*.cpp",
    "npy": "net/src/io/npy.cpp",
    "y4m": "video/y4m.cpp",
    "profile": "net/src/tuning/profile.cpp",
    "truth": "net/src/evaluation/truth/*.cpp",
}
NUMBERS = "0 -1 1023 1024 16384 32768 65536 1048576 16777216 2147483648 281474976710656 9223372036854775807 1e29 1e-300"

# The layers and keys that the models in tests/data lack.
LAYERS = [
    "[conn] output=2 batch_normalize=1 [soft] groups=2 temperature=2 [cost]",
    "[conv] filters=4 size=1 [conv] filters=4 share_index=0 [conv] dontload=1 stride_x=2 stride_y=1 padding=1",
    "[empty] [upsample] stride=2 scale=2 [shortcut] from=0 [maxpool] stride=4 [shortcut] from=0,1",
    "[crop] crop_height=2 crop_width=2 noadjust=0 [reorg3d] stride=2 [local_avg] size=2 [dropout]",
    "[conv] filters=10 [Gaussian_yolo] classes=1 num=2 mask=1 anchors=1,2,3,4 nms_kind=diounms beta_nms=.7",
]


def cfg_of(layers: str) -> bytes:
    return f"[net] width=2 height=2 channels=4 {layers} ".replace(" ", "\n").encode()


def cfgs() -> list[bytes]:
    own = [cfg_of(layers) for layers in LAYERS]
    return [path.read_bytes() for path in sorted(DATA.glob("darknet/*/model.cfg"))] + own + [wide(own[0])]


def wide(text: bytes) -> bytes:
    return text.decode().encode("utf-16")


def weights() -> list[bytes]:
    models = sorted(DATA.glob("darknet/*/model.cfg"))
    pairs = [(path.read_bytes(), path.with_suffix(".weights").read_bytes()) for path in models]
    for version, layers, count in [(0, LAYERS[0], 40), (1001, LAYERS[0], 40), (0, LAYERS[1], 20)]:
        pairs.append((cfg_of(layers), struct.pack(f"<3iq{count}f", version, 2, 0, 0, *range(count))))
    return [cfg + b"\0" + values for cfg, values in pairs]


def arrays() -> list[bytes]:
    seeds = [(DATA / "darknet/old-header-classifier/output0.npy").read_bytes()]
    for version, length, shape, count in [(1, "<H", "()", 1), (2, "<I", "(2, 1, 3)", 6), (3, "<I", "(0, 7,)", 0)]:
        header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n".encode()
        seeds.append(b"\x93NUMPY" + bytes([version, 0]) + struct.pack(length, len(header)) + header + bytes(4 * count))
    return seeds


def clips() -> list[bytes]:
    frame_bytes = {"420jpeg": 17, "411": 15, "422p10": 42, "444alpha": 36, "444 XCOLORRANGE=FULL": 27, "mono16": 18}
    return [
        f"YUV4MPEG2 W3 H3 F30000:1001 Ip A1:1 C{space}\n".encode() + 2 * (b"FRAME\n" + bytes(range(64, 64 + count)))
        for space, count in frame_bytes.items()
    ]


def profiles() -> list[bytes]:
    saved = (DATA / "profiles/version-1.json").read_bytes()
    edited = b"// Camera\r\n" + saved.replace(b'"0.98"', b'"38 dB", "note": [{"a": null}, true, "\\u00e9"]')
    second = saved.replace(b'"version": 1', b'"version": 2, "adaptive": false, "sweep_period": 50, "taper": 1')
    return [saved, second, edited, wide(saved), saved.replace(b'"0.98"', b"0.5").replace(b"conv_2", b"conv_2/copy")]


def truths() -> list[bytes]:
    box = {"image_id": 7, "category_id": 3, "bbox": [1, 2.5, 3, 4]}
    coco = {
        "images": [{"id": 7, "file_name": "a/b.jpg", "width": 8, "height": 6}, {"id": "x", "file_name": "c\\b.jpg"}],
        "categories": [{"id": 1, "name": "Person"}, {"id": 3, "name": "traffic_light"}],
        "annotations": [box, box | {"area": 9, "iscrowd": 1, "segmentation": [[1, 2]]}],
    }
    mot = b"# Boxes\nframe,id,left,top,width,height\n1,1,2.5,3,4,5,1,1,0.5\n3,2,-1,0,4,5,0,7,1\n"
    return [json.dumps(coco).encode(), mot, wide(mot), b"1;1;2,5;3;4;5\r\n", b"2 1 2 3 4 5 1 -1 -1 -1\n"]


def main(folder: Path) -> None:
    makers = {"cfg": cfgs, "weights": weights, "onnx": onnx_seeds.models, "npy": arrays, "y4m": clips}
    for parser, make in (makers | {"profile": profiles, "truth": truths}).items():
        (folder / parser).mkdir(parents=True, exist_ok=True)
        findings = [path.read_bytes() for path in sorted(Path("tests/fuzz/findings", parser).glob("*"))]
        for index, seed in enumerate(make() + findings):
            (folder / parser / str(index)).write_bytes(seed)
        source = "".join(path.read_text(encoding="utf-8") for path in Path().glob(SOURCES[parser]))
        words = set(re.findall(r'"(\w{2,40})"', source) + NUMBERS.split())
        if parser in ("cfg", "weights"):
            words |= {form.format(word) for word in words for form in (r"\x0a[{}]\x0a", r"\x0a{}=2\x0a")}
        (folder / f"{parser}.dict").write_text("".join(f'"{word}"\n' for word in sorted(words)), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
