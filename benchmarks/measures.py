"""The rows of the table. Each method is a section that can be run alone."""

import dataclasses
import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import PIL.Image
import tensorflow as tf
import tensorflow_datasets as tfds

import tfds_seqfeat as sf
from benchmarks import peers_tf, stores
from benchmarks.timing import (
    check_images,
    check_same,
    drain,
    floor_seconds,
    row,
    seconds,
    speed_row,
    values_of,
)

LOAD_TARGETS = {
    "frames": 4, "masks": 3, "masks_as_image": 3, "crops": 1.5,
    "grids": 3, "grids_as_image": 3, "glyphs": 3, "jpeg": 1,
}  # fmt: skip


class Measures:
    SECTIONS = (
        "load",
        "budget",
        "packing",
        "tfds_load",
        "clip",
        "numpy",
        "build",
        "jpeg_check",
        "size",
        "share",
        "batching",
        "start",
        "memory",
        "command",
        "wide",
    )

    def __init__(self, workloads, folder, timer, only):
        self.workloads, self.stores, self.timer, self.only = (
            workloads,
            stores.Stores(folder),
            timer,
            only,
        )
        self._peers = {}

    def each(self, targets):
        return [
            (self.workloads[name], target)
            for name, target in targets.items()
            if not self.only or name in self.only
        ]

    def ours(self, workload, **arguments):
        builder, arguments = (
            self.stores.get(workload, "ours"),
            {"batch_size": workload.batch_size, **arguments},
        )
        return lambda epochs: sf.load(builder, split="train", epochs=epochs, **arguments)

    def stock(self, workload):
        if workload.name not in self._peers:
            ways = peers_tf.batches(self.stores.get(workload, "stock"), workload)
            self._peers[workload.name] = self.timer.fastest(ways)
        return self._peers[workload.name]

    def load(self, targets=LOAD_TARGETS):
        for workload, target in self.each(targets):
            ours, peer = self.ours(workload), self.stock(workload)
            check_same(ours, peer, workload)
            speed_row(
                "sf.load",
                workload,
                self.timer.compare(ours, peer),
                target,
                self._floor(workload, ours),
            )

    def budget(self):
        for workload, target in self.each({"masks": 6, "masks_as_image": 6, "crops": 6}):
            # Batches as large as the stock run's are on average.
            pixels = (
                np.mean([values_of(batch).size for batch in self.stock(workload)(1)])
                / workload.channels
            )
            ours = self.ours(
                workload, batch_size=None, batching=sf.Batching(max_pixels=int(pixels))
            )
            check_images(
                workload, (x for batch in ours(1) for one in batch["x"].unpad() for x in one)
            )
            rounds = self.timer.compare(ours, self.stock(workload))
            speed_row(
                "sf.load, pixel budget", workload, rounds, target, self._floor(workload, ours)
            )

    def packing(self):
        for workload, target in self.each({"crops": 5}):
            ours = self.ours(
                workload, batch_size=4, batching=sf.Packing("x", patch_size=16, tokens=2048)
            )
            batches = [batch["x"] for batch in ours(1)]
            rows = (examples for x in batches for examples in x.unpack())
            check_images(workload, (x for examples in rows for one in examples for x in one))
            speed_row(
                "sf.load, packing", workload, self.timer.compare(ours, self.stock(workload)), target
            )
            share = sum(image.size for image in workload.images) / sum(
                np.size(x.values) for x in batches
            )
            row("real share, packing", workload.name, [share], 0.75)

    def tfds_load(self, targets=None, side="ours", batched=True):
        for workload, target in self.each(
            targets or {"frames": 2.5, "masks": 2.5, "masks_as_image": 2.5}
        ):
            config = tfds.ReadConfig(try_autocache=False, interleave_cycle_length=1)
            size = workload.batch_size if batched else None
            dataset = self.stores.get(workload, side).as_dataset(
                split="train", batch_size=size, read_config=config
            )
            stock = self.stores.get(workload, "stock")
            peer = (
                self.stock(workload)
                if batched
                else self.timer.fastest(
                    [
                        x.prefetch(tf.data.AUTOTUNE).repeat
                        for x in peers_tf.examples(stock, workload)
                    ]
                )
            )
            check_same(dataset.repeat, peer, workload)
            name = (
                "tfds.load" + ", padded=True" * (side == "padded") + ", unbatched" * (not batched)
            )
            speed_row(name, workload, self.timer.compare(dataset.repeat, peer), target)

    def clip(self):
        for workload, target in self.each({"jpeg_40": 3.5}):
            clipped = self.ours(workload, clip={"x": sf.Clip(8, start="random")})
            rounds = self.timer.compare(clipped, self.ours(workload))
            row(
                "sf.Clip of 8, against all 40",
                workload.name,
                [whole / part for part, whole in rounds],
                target,
            )
            resized = self.ours(workload, resize={"x": sf.Resize(size=(112, 200))})
            peer = peers_tf.resized(self.stores.get(workload, "stock"), workload, (112, 200))
            check_same(resized, peer, workload)
            speed_row("sf.Resize to 112x200", workload, self.timer.compare(resized, peer), None)

    def numpy(self, targets=None):
        from benchmarks import peers_numpy

        workers = os.cpu_count()
        for workload, target in self.each(
            targets or {"frames": 3, "masks": 3, "crops": 1.5, "grids": 1.5, "jpeg": 1}
        ):
            builder = self.stores.get(workload, "ours", "array_record")
            stock = self.stores.get(workload, "stock", "array_record")
            peers = peers_numpy.batches(
                stock, workload, workers, self.stores.folder / f"{workload.name}-hf"
            )

            def ours(epochs, builder=builder, size=workload.batch_size):
                return iter(
                    sf.load_numpy(
                        builder, split="train", batch_size=size, epochs=epochs, workers=workers
                    )
                )

            for peer in peers.values():
                check_same(ours, peer, workload, batches=2)
            name = min(peers, key=lambda name, peers=peers: self.timer.epoch_seconds(peers[name]))
            speed_row(
                "sf.load_numpy",
                workload,
                self.timer.compare(ours, peers[name]),
                target,
                f"the peer is {name}",
            )

    def build(self, targets=None):
        for whole, target in self.each(
            targets or {"frames": 10, "masks": 10, "crops": 10, "grids": 3}
        ):
            # As many examples as take the stock connectors a few times a reading run.
            probe = whole.first(max(len(whole.examples) // 50, 1))
            count = int(
                len(probe.examples)
                * 3
                * self.timer.run_seconds
                / self._build_seconds(probe, "stock")
            )
            workload = dataclasses.replace(whole, examples=whole.examples[: max(count, 1)])
            rounds = [
                [self._build_seconds(workload, side) for side in ("ours", "stock")]
                for _ in range(self.timer.rounds)
            ]
            speed_row("download_and_prepare", workload, rounds, target)

    def size(self):
        for workload, target in self.each(
            {
                "frames": 1.2,
                "crops": 1.2,
                "masks": 0.5,
                "masks_as_image": 0.5,
                "grids": None,
                "glyphs": None,
            }
        ):
            ours, png = (
                self.stores.get(workload, side).info.dataset_size for side in ("ours", "stock")
            )
            row("bytes against PNG", workload.name, [ours / png], target, at_most=True)

    def share(self):
        for workload, target in self.each(
            {"frames": 0.9, "masks": 0.9, "grids": 0.5, "crops": None}
        ):
            real = sum(image.size for image in workload.images)
            plain, bucketed = (
                real
                / sum(values_of(batch).size for batch in self.ours(workload, batching=batching)(1))
                for batching in (None, sf.Batching(buckets=32))
            )
            row(
                "real share, buckets=32",
                workload.name,
                [bucketed],
                target,
                f"{plain:.2f} without buckets",
            )

    def batching(self):
        timer = dataclasses.replace(self.timer, run_seconds=self.timer.run_seconds / 2)
        for whole, _ in self.each(dict.fromkeys(["frames", "masks", "grids", "integers"])):
            workload = dataclasses.replace(whole, examples=whole.examples[: whole.batch_size * 16])
            size, builder = workload.batch_size, self.stores.get(whole, "stock")
            examples = peers_tf.examples(builder, whole)[0].take(len(workload.examples)).cache()
            drain(examples)
            ours = _over(examples, lambda x, size=size: sf.padded_batch(x, size))
            peer = _over(examples, lambda x, size=size: x.padded_batch(size))
            check_same(ours, peer, workload)
            speed_row("sf.padded_batch", workload, timer.compare(ours, peer), 0.9)
            for before, name in ((4 * size, "quarters"), (size // 4, "four into one")):
                batches = sf.padded_batch(examples, before).cache()
                drain(batches)
                rebatched = _over(batches, lambda x, size=size: sf.rebatch(x, size))
                peer = _over(batches, lambda x, size=size: x.unbatch().padded_batch(size))
                check_same(rebatched, ours, workload)
                speed_row(f"sf.rebatch, {name}", workload, timer.compare(rebatched, peer), 2)

    def start(self):
        for whole, target in self.each({"frames": 1.5, "masks": 1.5, "jpeg": 1.5}):
            workload = whole.first(4 * whole.batch_size)
            rounds = [
                [self._child(workload, side, 0)["first"] for side in ("ours", "stock")]
                for _ in range(self.timer.rounds)
            ]
            detail = "{:.2f} s against {:.2f} s".format(*np.median(rounds, 0))
            row(
                "call to first batch",
                whole.name,
                [ours / theirs for ours, theirs in rounds],
                target,
                detail,
                at_most=True,
            )

    def memory(self):
        # 1,000 decoded JPEG clips would take 33 GB.
        for whole, count in self.each({"masks": 1000, "jpeg": 250}):
            workload = _repeated(whole, count + count // 5)
            ours, stock = (
                self._child(workload, side, count)["memory"] for side in ("ours", "stock")
            )
            detail = f"{ours >> 20:,} MB against {stock >> 20:,} MB"
            row(
                f"memory, shuffling {count:,}",
                whole.name,
                [ours / stock],
                0.2,
                detail,
                at_most=True,
            )
        for whole, _ in self.each(dict.fromkeys(["masks", "grids"])):
            count = 4 * len(whole.examples)
            small, large = (
                self._child(_repeated(whole, n), "ours", 1000) for n in (count, 10 * count)
            )
            for key, name, target in (("all", "time", 11), ("memory", "memory", 1.2)):
                row(
                    f"{name} at ten times the examples",
                    whole.name,
                    [large[key] / small[key]],
                    target,
                    at_most=True,
                )

    def wide(self):
        """Every interface on data that nothing was tuned to."""
        self.timer = dataclasses.replace(self.timer, rounds=1)
        targets = dict.fromkeys(self.workloads.WIDE, 1)
        self.load(targets)
        self.tfds_load(targets)
        self.tfds_load(targets, batched=False)
        self.tfds_load({name: 1 for name in targets if name != "icons"}, side="padded")
        for workload, target in self.each(targets):
            ours, stock = (
                self.stores.get(workload, side, "array_record").as_data_source(split="train")
                for side in ("ours", "stock")
            )
            count = min(len(ours), 5000)
            sides = [
                lambda epochs, s=source, n=count: (s[i % n] for i in range(epochs * n))
                for source in (ours, stock)
            ]
            check_same(*sides, workload)
            rounds = self.timer.compare(*sides)
            row("as_data_source", workload.name, [theirs / mine for mine, theirs in rounds], target)
        self.build(targets)
        for workload, _ in self.each(targets):
            padded = next(iter(self.ours(workload)(1)))["x"]
            mask, unpad = (
                min(seconds(method) for _ in range(3)) * 1e3
                for method in (padded.pixel_mask, padded.unpad)
            )
            row(
                "pixel_mask, ms a batch",
                workload.name,
                [mask],
                detail=f"unpad {unpad:.2f} ms; {np.size(padded.values):,} values",
            )

    def jpeg_check(self):
        files, image = self.workloads["jpeg"].images[:200], sf.Image()
        ratios = [
            seconds(lambda: drain(map(image.encode_example, files)))
            / seconds(lambda: drain(PIL.Image.open(io.BytesIO(data)).load() for data in files))
            for _ in range(3)
        ]
        row("checking a file at build, against decoding it", "jpeg", ratios, 1.5, at_most=True)

    def command(self):
        """`tfds-seqfeat build` on PNG files, with Python's and TensorFlow's start included."""
        frames = self.workloads["frames"]
        root = self.stores.folder / "folder"
        for number, clip in enumerate(
            self.stores.stock_files(_repeated(frames, 2 * len(frames.examples)))
        ):
            (root / str(number)).mkdir(parents=True, exist_ok=True)
            for index, data in enumerate(clip):
                (root / f"{number}/{index}.png").write_bytes(data)

        def build(workers):
            words = ["build", root, "--data-dir", root.with_name("built"), "--workers", workers]
            command = [sys.executable, "-m", "tfds_seqfeat", *map(str, words)]
            taken = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
            shutil.rmtree(root.with_name("built"))
            return taken

        alone, two = build(1), build(2)
        detail = f"{2 * len(frames.images):,} PNG files in {two:.0f} s against {alone:.0f} s"
        row(
            "tfds-seqfeat build, two Beam workers against none",
            "frames",
            [alone / two],
            None,
            detail,
        )

    def _floor(self, workload, side):
        if not workload.channels:
            return ""
        output = (
            sum(np.prod(batch["x"].values.shape) for batch in side(1))
            * np.dtype(workload.dtype).itemsize
        )
        return f"floor {len(workload.images) / floor_seconds(workload, output):,.0f}"

    def _build_seconds(self, workload, side):
        folder = self.stores.folder / "timed"
        taken = seconds(lambda: stores.build(folder, workload, side, workload.examples))
        shutil.rmtree(folder)
        return taken

    def _child(self, workload, side, shuffle):
        folder = self.stores.get(workload, side).data_path.parents[1]
        command = [
            sys.executable,
            "-m",
            "benchmarks.child",
            side,
            folder,
            workload.batch_size,
            shuffle,
        ]
        return json.loads(
            subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout
        )


def _over(dataset, stage):
    return lambda epochs: stage(dataset.repeat(epochs))


def _repeated(workload, count):
    examples = [workload.examples[i % len(workload.examples)] for i in range(count)]
    return dataclasses.replace(workload, name=f"{workload.name}_{count}", examples=examples)
