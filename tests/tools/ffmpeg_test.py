"""Files as FFmpeg writes them, and videos written through it."""

import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import time

from harness import (
    SECONDS_BEFORE_A_HANG,
    CommandTest,
    Word,
    files_up_to,
    grey_clip,
    grey_header,
    json_lines,
    main,
    read_npy,
)

FFMPEG = shutil.which(os.environ.get("CONVOY_FFMPEG") or "ffmpeg")


class Ffmpeg(CommandTest):
    def ffmpeg(self, *words: Word) -> bytes:
        command = [FFMPEG, "-v", "error", "-nostdin", "-y", *words]
        return subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, check=True).stdout

    def samples(self, name: str, size: str) -> list[int]:
        self.convoy("run", "copy.cfg", "--size", size, "--tensors", "out", "--", name)
        return [round(255 * value) for value in read_npy(self.folder / "out/output0.npy")[1]]

    def assert_close(self, found: list[int], expected: list[int], margin: int) -> None:
        self.assertLessEqual(max(abs(a - b) for a, b in zip(found, expected, strict=True)), margin, found[:12])

    def frame_size(self, name: str) -> list[float]:
        return json_lines(self.convoy("run", "whole.cfg", name, "--json", "-"))[0]["detections"][0]["box"][2:]

    def test_colours_survive_each_format(self) -> None:
        for name, formats in {
            "a.png": ["rgba", "rgb48be", "rgba64be", "pal8"],
            "a.jpg": ["yuvj420p"],
            "a.tiff": ["rgb24"],
            "a.y4m": ["yuv420p", "yuvj422p", "yuv411p", "yuva444p", "yuv420p10le"],
            "a.mkv": ["yuv444p"],
        }.items():
            for pixels in formats:
                with self.subTest(name=name, pixels=pixels):
                    source = ["-f", "lavfi", "-i", "color=0xFF6C00:s=18x9,format=rgb24", "-frames:v", "1"]
                    self.ffmpeg(*source, "-pix_fmt", pixels, "-strict", "-1", name)
                    self.assert_close(self.samples(name, "2x1"), [255, 255, 108, 108, 0, 0], 4)

    def test_lossless_jpegs_and_bitmaps_with_runs(self) -> None:
        for codec, pixels in [("ljpeg", "bgr24"), ("jpegls", "rgb24")]:
            source = ["-f", "lavfi", "-i", "color=0xFF6C00:s=18x9,format=rgb24", "-frames:v", "1"]
            self.ffmpeg(*source, "-c:v", codec, "-pix_fmt", pixels, "a.jpg")
            self.assertEqual(self.samples("a.jpg", "1x1"), [255, 108, 0], codec)
        header = struct.pack("<2sIIIIiiHHIIIIII", b"BM", 62, 0, 58, 40, 4, 1, 1, 8, 1, 4, 0, 0, 1, 0)
        self.write("a.bmp", header + bytes([0, 108, 255, 0]) + bytes([4, 0, 0, 1]))
        self.assertEqual(self.samples("a.bmp", "1x1"), [255, 108, 0])

    def test_grey_pictures(self) -> None:
        for pixels in ["gray", "gray16be", "ya8"]:
            self.ffmpeg("-i", "clip.y4m", "-frames:v", "1", "-pix_fmt", pixels, "a.png")
            self.assertEqual(self.samples("a.png", "1x1"), [51] * 3)

    def test_awkward_names_in_and_out(self) -> None:
        for name in ["-a b.mp4", 'it\'s "é" $(x);.mkv', "http:12:30.avi", "100%d.mp4", os.fsdecode(b"caf\xe9.mov")]:
            with self.subTest(name):
                self.convoy("run", "copy.cfg", "clip.y4m", f"--render={name}")
                self.assert_close(self.samples(name, "1x1"), [51] * 3 + [102] * 3 + [204] * 3, 4)

    def test_a_percent_sign_in_the_name_of_a_picture_is_no_pattern(self) -> None:
        for kind in ["ppm", "tiff", "tga"]:
            self.ffmpeg("-i", "clip.y4m", "-frames:v", "1", "-pix_fmt", "rgb24", f"plain.{kind}")
            self.write(f"take1.{kind}", b"another file")
            for name in ["my%20dog", "take%d", "all%*", "100%d/frame"]:
                with self.subTest(name=name, kind=kind):
                    self.write(f"{name}.{kind}", self.read(f"plain.{kind}"))
                    self.assertEqual(self.samples(f"{name}.{kind}", "1x1"), [51] * 3)

    def test_a_file_without_video_is_named_as_such(self) -> None:
        self.ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", "sound.wav")
        self.refused(1, "no video track", "run", "copy.cfg", "sound.wav")

    def test_odd_sizes_are_read_whole_and_written_even(self) -> None:
        self.ffmpeg("-f", "lavfi", "-i", "testsrc=s=33x17:d=0.1", "-c:v", "ffv1", "odd.mkv")
        self.assertEqual(self.frame_size("odd.mkv"), [33, 17])
        self.convoy("run", "whole.cfg", "odd.mkv", "--render", "even.mp4")
        self.assertEqual(self.frame_size("even.mp4"), [34, 18])

    def test_rotation_is_applied(self) -> None:
        self.write("left.y4m", grey_header(32, 16) + b"FRAME\n" + (b"\xff" * 16 + b"\0" * 16) * 16)
        self.ffmpeg("-i", "left.y4m", "-pix_fmt", "yuv420p", "flat.mp4")
        # Each version of FFmpeg sets a rotation by other flags, so this sets the track's matrix itself.
        one, minus_one, zero = b"\0\1\0\0", b"\xff\xff\0\0", bytes(4)
        movie = self.read("flat.mp4")
        matrix = movie.index(one + 3 * zero + one, movie.index(b"tkhd"))
        self.write("turned.mp4", movie[:matrix] + zero + one + zero + minus_one + zero + movie[matrix + 20 :])
        self.assertEqual(self.frame_size("turned.mp4"), [16, 32])
        self.assert_close(self.samples("turned.mp4", "2x2"), [255, 255, 0, 0] * 3, 4)

    def test_a_variable_rate_repeats_no_frame_and_a_rate_is_kept(self) -> None:
        self.ffmpeg("-i", "clip.y4m", "-vf", "setpts=N*N*10", "-c:v", "ffv1", "gaps.mkv")
        self.convoy("run", "copy.cfg", "gaps.mkv", "--tensors", "out", "--render", "out.y4m")
        self.assertEqual(self.levels("out"), [51, 102, 204])
        self.assertIn(b" F10000:1000 ", self.read("out.y4m"))

    def mock_ffmpeg(self, description: str, size: str) -> dict[str, str]:
        """It describes its input so, and gives one frame. `size` is shell code that may look at the arguments."""
        frame = f"{size}; printf 'P6\\n%d %d\\n255\\n' $w $h; head -c $((w * h * 3)) /dev/zero"
        self.write("input.any", b"content")
        return self.stand_in_ffmpeg(f"echo '[info]   {description}' >&2\n{frame}")

    def test_a_clock_is_not_taken_for_a_frame_rate(self) -> None:
        mock = self.mock_ffmpeg("Stream #0:0: Video: vp8, yuv420p, 16x8, 1k tbr, 1k tbn", "w=16 h=8")
        self.convoy("run", "copy.cfg", "input.any", "--render", "out.y4m", environment=mock)
        self.assertIn(b" F25000:1000 ", self.read("out.y4m"))

    def test_a_tiled_picture_is_read_whole_or_refused(self) -> None:
        grid = "Stream group #0:0[0x1]: Tile Grid: hevc (hvc1 / 0x31637668), yuvj420p(pc, bt709), 20x10 (default)"
        mock = self.mock_ffmpeg(grid, 'case "$*" in *-map*) w=8 h=8 ;; *) w=10 h=20 ;; esac')
        lines = self.convoy("run", "whole.cfg", "input.any", "--json", "-", environment=mock)
        self.assertEqual([line["detections"][0]["box"] for line in json_lines(lines)], [[0, 0, 10, 20]])
        self.refused(1, "tiles", "run", "whole.cfg", "input.any", environment=self.mock_ffmpeg(grid, "w=8 h=8"))

    def test_mpeg_takes_a_cameras_rate(self) -> None:
        self.convoy("run", "copy.cfg", "clip.y4m", "--size", "32x32", "--render", "out.mpg")
        self.convoy("run", "copy.cfg", "out.mpg", "--tensors", "out")
        self.assert_close(self.levels("out"), [51, 102, 204], 3)

    def test_bad_and_truncated_clips(self) -> None:
        self.refused(1, "ffmpeg cannot read it", "run", "copy.cfg", self.write("text.mp4", b"no video"))
        self.refused(1, "ffmpeg cannot write it", "run", "copy.cfg", "clip.y4m", "--render", "out.nonsense")
        self.assertFalse((self.folder / "out.nonsense").exists())
        noise = random.Random(1)
        self.write("noise.y4m", grey_header(64, 64) + b"".join(b"FRAME\n" + noise.randbytes(4096) for _ in range(20)))
        for name, *flags in [
            ["a.mp4", "-movflags", "faststart"],
            ["a.mkv"],
            ["a.avi"],
            ["a.ts"],
            ["a.m2ts", "-c:v", "mpeg2video", "-r", "10"],
            ["a.wmv", "-c:v", "wmv2"],
            ["a.ogv", "-c:v", "vp8", "-page_duration", "1"],
            ["a.gif", "-c:v", "gif"],
        ]:
            with self.subTest(name):
                self.ffmpeg("-i", "noise.y4m", "-c:v", "mpeg4", "-q:v", "2", *flags, name)
                self.assertEqual(len(json_lines(self.convoy("run", "copy.cfg", name, "--json", "-"))), 20)
                self.write(name, self.read(name)[: len(self.read(name)) // 2 + 9])
                lines = self.refused(1, "cut short", "run", "copy.cfg", name, "--json", "-").stdout
                self.assertIn(len(json_lines(lines)), range(5, 15))

    def test_a_full_disk_is_reported(self) -> None:
        os.symlink("/dev/full", self.folder / "full.mkv")
        self.refused(1, "No space left", "run", "copy.cfg", "clip.y4m", "--render", "full.mkv")

    def test_an_existing_video_stays_until_the_new_one_is_complete(self) -> None:
        for name in ("out.mp4", "out.mkv"):
            self.write(name, b"an earlier video")
            before = sorted(self.folder.iterdir())
            self.refused(1, "ffmpeg", "run", "copy.cfg", "clip.y4m", "--render", name, preexec_fn=files_up_to(100))
            self.assertEqual((self.read(name), sorted(self.folder.iterdir())), (b"an earlier video", before))
            self.convoy("run", "copy.cfg", "clip.y4m", "--render", name)
            self.assertEqual(sorted(self.folder.iterdir()), before)
            self.assert_close(self.samples(name, "1x1"), [51] * 3 + [102] * 3 + [204] * 3, 4)

    def test_ctrl_c_leaves_a_video_that_plays(self) -> None:
        self.write("lines", b"")
        process = self.start("run", "copy.cfg", "-", "--render", "out.mp4", "--json", "lines")
        process.stdin.write(grey_clip([40] * 5))
        process.stdin.flush()
        self.wait_until(lambda: self.read("lines").count(b"\n") == 5)
        os.killpg(process.pid, signal.SIGINT)
        self.assert_failure(process.wait(), process.stderr.read(), 1, "interrupted")
        self.assert_close(self.samples("out.mp4", "1x1"), [40] * 15, 4)


class Camera(CommandTest):
    """The test is the camera: it serves Y4M on the loopback interface."""

    def setUp(self) -> None:
        super().setUp()
        self.server = self.enter(socket.create_server(("127.0.0.1", 0)))
        self.server.settimeout(SECONDS_BEFORE_A_HANG)
        self.url = f"tcp://127.0.0.1:{self.server.getsockname()[1]}"
        self.write("lines", b"")

    def watch(self, *words: Word) -> subprocess.Popen[bytes]:
        return self.start("run", "copy.cfg", self.url, *words, "--json", "lines", "--tensors", "out", "--quiet")

    def serve(self, content: bytes) -> socket.socket:
        connection = self.enter(self.server.accept()[0])
        connection.sendall(content)
        return connection

    def test_it_is_reopened_whatever_its_size_then(self) -> None:
        process = self.watch("--frames", "5", "--delta", "lossless")
        self.serve(grey_clip([10, 20])).close()
        self.serve(b"").close()
        self.serve(grey_clip([30, 40, 50], 20, 12)).close()
        self.assertEqual(process.wait(), 0)
        self.assertRegex(process.stderr.read(), rb"\Aconvoy: tcp.* ended; reopening it\nconvoy: tcp.* is back\n\Z")
        self.assertEqual(self.levels("out"), [10, 20, 30, 40, 50])
        self.assertEqual([line["frame"] for line in json_lines(self.read("lines"))], list(range(5)))

    def test_silence_counts_as_a_drop_and_ctrl_c_ends_the_waiting(self) -> None:
        process = self.watch("--timeout", "0.5")
        self.serve(grey_clip([10] * 60))
        self.serve(b"")
        os.killpg(process.pid, signal.SIGINT)
        self.assertEqual(process.wait(), 1)
        self.assertRegex(process.stderr.read(), rb"nothing came for 0.5 s; reopening it\nconvoy: interrupted\n\Z")
        self.assertEqual(set(self.levels("out")), {10})

    def test_one_that_is_slow_to_start_gets_as_long_again(self) -> None:
        process = self.watch("--timeout", "0.5", "--frames", "2")
        for seconds in (3, 1):
            with self.serve(b"") as connection:
                time.sleep(seconds)
                connection.sendall(grey_clip([seconds]))
        self.assertEqual((process.wait(), self.levels("out")), (0, [3, 1]))

    def test_one_that_stays_away_fails_alone(self) -> None:
        process = self.watch("clip.y4m", "--reconnect", "0.01")
        self.serve(grey_clip([10, 20])).close()
        self.serve(b"").close()
        self.assertEqual(process.wait(), 1)
        self.assertRegex(process.stderr.read(), rb"stream 0: tcp.*did not come back within 0.01 s\n\Z")
        self.assertEqual((self.levels("out/stream0"), self.levels("out/stream1")), ([10, 20], [51, 102, 204]))

    def test_a_refusal_shows_no_password(self) -> None:
        host = self.url.removeprefix("tcp://")
        for address in (f"http://me:top secret@{host}/live", f"http://{host}/live?user=me&password=top secret"):
            process = self.start("run", "copy.cfg", address)
            self.serve(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            message = process.stderr.read()
            self.assert_failure(process.wait(), message, 1, f"convoy: http://{host}: ffmpeg cannot read it")
            self.assertIn(b"404", message)
            self.assertNotRegex(message, b"top|secret|live")

    def test_its_end_can_be_the_end(self) -> None:
        process = self.watch("--reconnect", "0")
        self.serve(grey_clip([10, 20])).close()
        self.assertEqual((process.wait(), process.stderr.read(), self.levels("out")), (0, b"", [10, 20]))

    def test_a_clip_of_known_length_is_not_reopened(self) -> None:
        subprocess.run([FFMPEG, "-v", "error", "-i", "clip.y4m", "-c:v", "ffv1", "a.mkv"], cwd=self.folder, check=True)
        process = self.watch("--latest")
        self.serve(self.read("a.mkv")).close()
        self.assertEqual((process.wait(), process.stderr.read(), self.levels("out")), (0, b"", [51, 102, 204]))

    def test_a_clip_of_known_length_fails_when_it_is_cut_or_stalls(self) -> None:
        self.write("long.y4m", grey_clip([51] * 400))
        subprocess.run([FFMPEG, "-v", "error", "-i", "long.y4m", "-c:v", "ffv1", "a.mkv"], cwd=self.folder, check=True)
        for cause, flags in (("cut short", []), ("nothing came for 0.5 s", ["--timeout", "0.5"])):
            process = self.watch(*flags)
            connection = self.serve(self.read("a.mkv")[: len(self.read("a.mkv")) * 3 // 4])
            if not flags:
                connection.close()
            self.assert_failure(process.wait(), process.stderr.read(), 1, cause)
            self.assertEqual(set(self.levels("out")), {51})


if __name__ == "__main__":
    main(None if FFMPEG else "ffmpeg is not installed")
