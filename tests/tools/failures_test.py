"""Wrong calls, bad files and a hostile environment each give one line, the right status, and whole outputs."""

import json
import os
import signal
import unittest

from harness import CommandTest, files_up_to, grey_clip, json_lines, main, write_npy

RUN = ["run", "copy.cfg", "clip.y4m"]


class WrongCalls(CommandTest):
    def test_commands(self) -> None:
        self.refused(2, "no command")
        self.refused(2, "unknown command walk", "walk")
        self.refused(2, "INPUT", "run", "copy.cfg")
        self.refused(2, "one INPUT", "compare", "copy.cfg", "clip.y4m", "clip.y4m")
        self.refused(2, "two or more", "compare", "copy.cfg", "clip.y4m", "--backends", "cpu")
        self.refused(2, "only one INPUT", "run", "copy.cfg", "-", "-")

    def test_flags(self) -> None:
        for cause, *flags in [
            ("--colour", "--colour"),
            ("abacus", "--backend", "abacus"),
            ("f8", "--precision", "f8"),
            *(("--size", "--size", size) for size in ["320", "0x8", "8x", "8x8x8", "99999x8", "-8x8"]),
            *(("--frames", "--frames", count) for count in ["0", "-1", "1.5", "many"]),
            *(("--threshold", "--threshold", score) for score in ["nan", "25", "0,25"]),
            *(("--streams", "--streams", count) for count in ["0", "4097"]),
            *((flag, flag, "soon") for flag in ["--reconnect", "--timeout"]),
            ("--json is empty", "--json", ""),
            ("such as 38dB", "--keep", "38"),
            ("--keep contradicts --delta lossless", "--delta", "lossless", "--keep", "0.9"),
            ("off, lossless, auto or a profile", "--delta", "on"),
            ("contradict", "--delta", "off", "--level", "3"),
            ("needs --render", "--show-changes"),
            ("extension", "--render", "out"),
            ("share standard output", "--json", "-", "--stats", "-"),
        ]:
            with self.subTest(flags):
                self.refused(2, cause, *RUN, *flags)

    def test_nothing_given_is_overwritten(self) -> None:
        self.write("names", b"thing\n")
        os.symlink("clip.y4m", self.folder / "link.y4m")
        os.link(self.folder / "whole.weights", self.folder / "twin")
        write_npy(self.folder / "output0.npy", (1, 3, 8, 16), [0] * 384)
        (self.folder / "frames").mkdir()
        self.convoy(*RUN, "--render", "frames/f.png")
        before = {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
        for words in [
            ["clip.y4m", "--render", "link.y4m"],
            ["clip.y4m", "--json", "./whole.cfg"],
            ["clip.y4m", "--stats", "twin"],
            ["clip.y4m", "--json", "names"],
            ["clip.y4m", "--json", "same", "--stats", "same"],
            ["output0.npy", "--tensors", "."],
            ["frames", "--render", "frames/f.png"],
            ["frames/f-%06d.png", "--render", "frames/f.png"],
        ]:
            with self.subTest(words):
                self.refused(2, "would overwrite", "run", "whole.cfg", "--names", "names", *words)
        with open(self.folder / "clip.y4m", "rb") as clip:
            self.refused(2, "would overwrite", "run", "copy.cfg", "-", "--render", "clip.y4m", stdin=clip, input=None)
        self.assertEqual({path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}, before)


class BadFiles(CommandTest):
    def test_inputs(self) -> None:
        self.refused(1, "cannot open no\\x0aclip.mp4", "run", "copy.cfg", "no\nclip.mp4")
        self.refused(1, "absent.cfg", "run", "absent.cfg", "clip.y4m")
        self.refused(1, "no Y4M header", "run", "copy.cfg", "-")
        self.refused(1, "no frames", "run", "copy.cfg", "-", input=grey_clip([]))
        self.refused(1, "empty", "run", "copy.cfg", self.write("empty.mp4", b""))
        self.refused(1, "no pictures", "run", "copy.cfg", ".")
        self.refused(1, "names", "run", "whole.cfg", "clip.y4m", "--names", self.write("names", b"one\ntwo\n"))
        self.refused(1, "short", *RUN, "--weights", self.write("short", self.read("copy.weights")[:-4]))
        self.refused(1, "[frames, C, H, W]", "run", "copy.cfg", write_npy(self.folder / "a.npy", (3, 1, 1), [0] * 3))
        write_npy(self.folder / "a.npy", (1, 3, 1, 1), [0] * 3)
        self.refused(1, "takes [frames, 3, 4, 6]", "run", "copy.cfg", "a.npy", "--size", "6x4")

    def test_a_size_that_does_not_fit_is_a_wrong_call_only_when_the_call_chose_it(self) -> None:
        self.write_model("thirds", "[reorg3d]\nstride=3\n", [])
        self.refused(1, "cannot take an input of 16x8", "run", "thirds.cfg", "clip.y4m")
        self.refused(2, "cannot take an input of 10x9", "run", "thirds.cfg", "clip.y4m", "--size", "10x9")
        self.convoy("run", "thirds.cfg", "clip.y4m", "--size", "9x9")

    def test_the_size_that_is_advised_suits_the_later_layers_too(self) -> None:
        halve = "[maxpool]\nstride=2\n"
        gate = "[avgpool]\n[scale_channels]\nfrom=-2\n"
        self.write_model("deep", f"[empty]\n{halve}[upsample]\n[route]\nlayers=-1,0\n{gate}[reorg3d]\nstride=4\n", [])
        for size in ["1x1", "5x5", "6x6"]:
            self.refused(2, "try a multiple of 4", "run", "deep.cfg", "clip.y4m", "--size", size)
        self.convoy("run", "deep.cfg", "clip.y4m", "--size", "4x4")

    def test_a_missing_backend_says_why(self) -> None:
        self.refused(1, "cuda", *RUN, environment={"CONVOY_BACKEND": "cuda:99"})
        self.assertRegex(self.refused(1, "cuda", "info", "--backend", "cuda:99").stdout, rb"(?m)^cpu ")

    @unittest.skipUnless(os.environ.get("CONVOY_OLD_DRIVER"), "this build has no CUDA backend")
    def test_auto_says_why_it_passes_over_a_gpu(self) -> None:
        failing = {"CONVOY_BACKEND": "auto", "LD_LIBRARY_PATH": os.environ["CONVOY_OLD_DRIVER"]}
        for words in ([*RUN, "--quiet"], ["info"], ["bench", "copy.cfg", "--frames", "1"]):
            result = self.call(*words, environment=failing)
            self.assert_failure(result.returncode, result.stderr, 0, "on cpu, since the GPU failed (cuda: the NVIDIA")
        self.assertEqual(self.call(*RUN, "--quiet", "--backend", "cpu", environment=failing).stderr, b"")

    def test_auto_is_quiet_without_a_gpu(self) -> None:
        result = self.call(*RUN, "--quiet", "--backend", "auto", environment={"CUDA_VISIBLE_DEVICES": ""})
        self.assertEqual((result.returncode, result.stderr), (0, b""))

    def test_an_early_failure_leaves_outputs_as_they_were(self) -> None:
        self.write("old", b"results")
        before = sorted(self.folder.iterdir())
        outputs = ["--json", "old", "--tensors", "a/b", "--render", "new.y4m"]
        self.refused(1, "cannot write absent/stats", *RUN, *outputs, "--stats", "absent/stats")
        self.refused(1, "cut short", "run", "copy.cfg", "-", *outputs, input=grey_clip([1])[:-1])
        self.assertEqual((sorted(self.folder.iterdir()), self.read("old")), (before, b"results"))


class Interruptions(CommandTest):
    OUTPUTS = ("--json", "lines", "--tensors", "out", "--render", "out.y4m", "--stats", "stats")

    def assert_outputs_hold(self, levels: list[int]) -> None:
        self.assertEqual(self.levels("out"), levels)
        self.assertEqual(len(json_lines(self.read("lines"))), len(levels))
        self.assertEqual(json.loads(self.read("stats"))["frames"], len(levels))
        self.assertEqual([len(frame) for frame in self.read("out.y4m").split(b"FRAME\n")[1:]], [384] * len(levels))

    def test_a_truncated_clip_keeps_its_whole_frames(self) -> None:
        self.refused(1, "cut short in frame 2", "run", "copy.cfg", "-", *self.OUTPUTS, input=grey_clip([5, 6, 7])[:-9])
        self.assert_outputs_hold([5, 6])

    def test_a_signal_while_waiting_for_input(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            self.write("lines", b"")
            process = self.start("run", "copy.cfg", "-", *self.OUTPUTS)
            process.stdin.write(grey_clip([5, 6, 7])[:-9])
            process.stdin.flush()
            self.wait_until(lambda: self.read("lines").count(b"\n") == 2)
            os.killpg(process.pid, number)
            self.assert_failure(process.wait(), process.stderr.read(), 1, "interrupted")
            self.assert_outputs_hold([5, 6])

    def test_a_full_disk_leaves_whole_records(self) -> None:
        def run_within(limit: int, *flags: str) -> None:
            self.refused(1, "File too large", *RUN, *flags, preexec_fn=files_up_to(limit))

        run_within(100, "--json", "lines")
        self.assertEqual(len(json_lines(self.read("lines"))), 2)
        run_within(4000, "--tensors", "out")
        self.assertEqual(self.levels("out"), [51, 102])
        run_within(1000, "--render", "out.y4m")
        self.assertEqual([len(frame) for frame in self.read("out.y4m").split(b"FRAME\n")[1:]], [384] * 2)
        for flag in ("--json", "--stats"):
            self.refused(1, "No space left", *RUN, flag, "/dev/full")

    def test_a_full_disk_leaves_existing_files_as_they_were(self) -> None:
        self.write("long.y4m", grey_clip(range(30)))
        for name, *words in [
            ["stats", *RUN, "--stats", "stats"],
            ["stats", "bench", "copy.cfg", "--frames", "1", "--stats", "stats"],
            ["lines", *RUN, "--json", "lines"],
            ["out.png", *RUN, "--frames", "1", "--render", "out.png"],
            ["out-000000.jpg", *RUN, "--render", "out.jpg"],
            ["out.y4m", *RUN, "--render", "out.y4m"],
            ["out/output0.npy", *RUN, "--tensors", "out"],
            ["profile", "tune", "copy.cfg", "long.y4m", "--effort", "0.01", "-o", "profile"],
        ]:
            self.write(name, b"earlier results" * 20)
            before = sorted(self.folder.rglob("*"))
            for limit in (0, 20, 200) if name.endswith("npy") else (0, 20):
                with self.subTest(words, limit=limit):
                    self.refused(1, "File too large", *words, preexec_fn=files_up_to(limit))
                    self.assertEqual(self.read(name), b"earlier results" * 20)
                    self.assertEqual(sorted(self.folder.rglob("*")), before)

    def test_a_replaced_file_keeps_its_link_and_its_permissions(self) -> None:
        for name in ("lines", "out/output0.npy", "out.y4m", "kept"):
            self.write(name, b"earlier results" * 1000).chmod(0o640)
        os.symlink("kept", self.folder / "stats")
        before = {path: path.lstat().st_mode for path in self.folder.rglob("*")}
        self.convoy(*RUN, *self.OUTPUTS)
        self.assert_outputs_hold([51, 102, 204])
        self.assertEqual({path: path.lstat().st_mode for path in self.folder.rglob("*")}, before)

    def test_a_closed_pipe(self) -> None:
        reading, writing = os.pipe()
        os.close(reading)
        self.addCleanup(os.close, writing)
        for words in ([*RUN, "--json", "-"], RUN, ["info"], ["--help"]):
            self.refused(1, "standard output: Broken pipe", *words, stdout=writing)


class StandInFfmpeg(CommandTest):
    def ffmpeg(self, script: str) -> dict[str, str]:
        self.write("clip.mp4", b"not read")
        return self.stand_in_ffmpeg(script)

    def test_missing(self) -> None:
        absent = {"CONVOY_FFMPEG": "", "PATH": str(self.folder)}
        self.refused(1, "ffmpeg cannot be started", "run", "copy.cfg", self.write("a.mp4", b"x"), environment=absent)
        self.refused(1, "ffmpeg cannot be started", *RUN, "--render", "b.mp4", "--json", "lines", environment=absent)
        self.assertFalse((self.folder / "lines").exists() or (self.folder / "b.mp4").exists())
        self.convoy(*RUN, "--render", "b.png", environment=absent)

    def test_dying(self) -> None:
        dies = self.ffmpeg(r"printf 'P6\n1 1\n255\nAAAP6\n1 1\n255\nB'; kill -9 $$")
        self.refused(1, "signal 9 after 1 frames", "run", "copy.cfg", "clip.mp4", "--tensors", "out", environment=dies)
        self.assertEqual(self.levels("out"), [ord("A")])
        self.refused(1, "killed by signal 9", *RUN, "--render", "out.mp4", environment=dies)

    def test_a_flood_of_messages_stalls_nothing(self) -> None:
        noisy = self.ffmpeg(r"yes '[error] bad block' | head -n 50000 >&2; printf 'P6\n1 1\n255\nAAA'")
        result = self.call("run", "copy.cfg", "clip.mp4", "--quiet", environment=noisy)
        self.assert_failure(result.returncode, result.stderr, 0, "frames may be damaged (ffmpeg: bad block)")

    def test_a_version_without_fps_mode(self) -> None:
        old = self.ffmpeg(
            """case "$*" in *-fps_mode*) echo "[error] Unrecognized option 'fps_mode'." >&2; exit 1;; esac\n"""
            r"printf 'P6\n1 1\n255\nAAA'"
        )
        self.convoy("run", "copy.cfg", "clip.mp4", "--tensors", "out", environment=old)
        self.assertEqual(self.levels("out"), [ord("A")])

    def test_cameras_get_their_protocol(self) -> None:
        echo = self.ffmpeg('echo "[error] $*" >&2; exit 1')
        self.refused(1, "-f v4l2 -i /dev/null", "run", "copy.cfg", "/dev/null", environment=echo)


if __name__ == "__main__":
    main()
