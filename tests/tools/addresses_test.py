"""No more of a camera's address is shown than its scheme, host and port. A script stands in for ffmpeg."""

import shlex

from harness import CommandTest, Word, main

SHOWN = "rtsp://127.0.0.1:554"
# With what is shown of each. Every word that must stay hidden holds "zq".
ADDRESSES = {
    "rtsp://zquser:zqkey@127.0.0.1:554/zqpath": SHOWN,
    "rtsp://127.0.0.1:554/live?user=zquser&password=zqkey": SHOWN,
    "rtsp://127.0.0.1:554?password=zq@zqkey": SHOWN,
    "rtsp://127.0.0.1:554/user=zquser_password=zqkey_channel=1": SHOWN,
    "rtsp://zquser:zqone zqtwo@127.0.0.1:554/live": SHOWN,
    "rtsp://127.0.0.1:554/live?password=zqone zqtwo'zqthree": SHOWN,
    "rtsp://zquser:zq@zq:zq@127.0.0.1:554": SHOWN,
    "rtsp://zquser:zqone\nzqtwo@127.0.0.1:554": SHOWN,
    "rtsp://127.0.0.1:554/" + "zq " * 500: SHOWN,
    "http://zquser:zqkey@[::1]:80/zq.npy.mjpg#zq": "http://[::1]:80",
    "rtmp://localhost/app/zqkey": "rtmp://localhost",
    "rtsp://zquser:12/zqkey@localhost/live": "rtsp://...",
    "rtsp://zquser:zq#zq?zq@localhost/live": "rtsp://...",
    "rtsp://localhost/?password=zq@zqkey": "rtsp://...",
}
FRAME = r"printf 'P6\n1 1\n255\n%03d' $((i * 7))"
ECHO_INPUT = 'while [ "$1" != -i ]; do shift; done; printf "[error] %s: refused\\n" "$2" >&2'


class Addresses(CommandTest):
    def said(self, script: str, *words: Word) -> str:
        """All that the command prints."""
        result = self.call(*words, environment=self.stand_in_ffmpeg(script))
        said = (result.stdout + result.stderr).decode()
        self.assertNotIn("zq", said)
        return said

    def test_failures_with_what_ffmpeg_says(self) -> None:
        for address, shown in ADDRESSES.items():
            with self.subTest(address):
                said = self.said(f"{ECHO_INPUT}; exit 1", "run", "copy.cfg", address)
                self.assertIn(f"convoy: {shown}: ffmpeg cannot read it", said)

    def test_ffmpeg_gets_the_whole_address_and_its_cause_is_kept(self) -> None:
        address = "rtsp://zquser:zq key@127.0.0.1:554/live"
        said = self.said(f'{ECHO_INPUT}; printf %s "$2" > given; exit 1', "run", "copy.cfg", address)
        self.assertEqual(said, f"convoy: {SHOWN}: ffmpeg cannot read it: {SHOWN}: refused\n")
        self.assertEqual(self.read("given").decode(), address)

    def test_parts_that_ffmpeg_quotes(self) -> None:
        for address, message in [
            ("rtmp://localhost/app/zqkey", "Server error: no stream 'zqkey'"),
            ("rtsp://zquser:12/zq@localhost", "Server error: cannot resolve zquser"),
            ("http://localhost/a?key=%7Aqone%20zqtwo", "Server error: bad key zqone zqtwo"),
            ("http://localhost/list.m3u8", "Server error: cannot open 'http://127.0.0.1/part.ts?token=zqtoken'"),
        ]:
            with self.subTest(address):
                script = f"echo {shlex.quote('[error] ' + message)} >&2; exit 1"
                self.assertIn("Server error", self.said(script, "run", "copy.cfg", address))

    def test_reports_and_warnings(self) -> None:
        frames = f"{ECHO_INPUT}; for i in $(seq 30); do {FRAME}; done"
        for address in list(ADDRESSES)[:6]:
            with self.subTest(address):
                self.assertIn(f"of {SHOWN}\n", self.said(frames, "bench", "copy.cfg", address, "--frames", "2"))
                self.assertIn("layers", self.said(frames, "bench", "copy.cfg", address, "--stats", "-"))
                self.assertIn("may be damaged", self.said(frames, "run", "copy.cfg", address, "--reconnect", "0"))
                self.assertIn(f"{SHOWN} is back", self.said(FRAME, "run", "copy.cfg", address, "--frames", "2"))
                tune = ["tune", "copy.cfg", address, "-o", "profile.json", "--effort", "0.01", "--frames", "30"]
                self.assertIn(f"\n{SHOWN}  tuned on", self.said(frames, *tune))

    def test_wrong_calls(self) -> None:
        for address in ADDRESSES:
            for words in [
                [address],
                ["info", "copy.cfg", address, address],
                ["run", address, "clip.y4m"],
                ["run", "copy.cfg", "clip.y4m", f"--camera={address}"],
                ["run", "copy.cfg", "clip.y4m", f"--input=back={address}"],
                *(["run", "copy.cfg", "clip.y4m", flag, address] for flag in ["--frames", "--input", "--delta"]),
                *(["run", "copy.cfg", "clip.y4m", flag, address] for flag in ["--backend", "--keep", "--json"]),
                ["run", "copy.cfg", "clip.y4m", "clip.y4m", "--render", address + ".png"],
            ]:
                with self.subTest(words):
                    self.assertIn("convoy: ", self.said("exit 1", *words))

    def test_mistyped_addresses(self) -> None:
        for words in [
            ["rtsp:/127.0.0.1/zqkey"],
            ["rtsp//zquser:zqkey@127.0.0.1"],
            ["zquser:zqkey@127.0.0.1/live"],
            ["127.0.0.1/user=zquser_Password=zqkey"],
            ["rtsp://zquser:zqone", "zqtwo@127.0.0.1/live"],
        ]:
            with self.subTest(words):
                self.assertIn("cannot open (an address)", self.said("exit 1", "run", "copy.cfg", *words))
        self.refused(1, "cannot open lr=0.1/12:30/a.mp4", "run", "copy.cfg", "lr=0.1/12:30/a.mp4")
        self.refused(1, "cannot open icon@2x.png", "run", "copy.cfg", "icon@2x.png")


if __name__ == "__main__":
    main()
