"""How many CPU threads the command takes."""

import os
import unittest.mock

from harness import CommandTest, grey_clip, main


class Threads(CommandTest):
    def setUp(self):
        super().setUp()
        self.enter(unittest.mock.patch.dict(os.environ))
        for name in ("CONVOY_THREADS", "OMP_NUM_THREADS", "OMP_PROC_BIND"):
            os.environ.pop(name, None)

    def test_the_flag_comes_first_and_then_the_variables(self):
        both = {"CONVOY_THREADS": "6", "OMP_NUM_THREADS": "7"}
        self.assertIn(b" 5 threads", self.convoy("info", "--threads", "5", environment=both))
        self.assertIn(b" 6 threads", self.convoy("info", environment=both))
        self.assertIn(b" 7 threads", self.convoy("info", environment={"OMP_NUM_THREADS": "7,2"}))

    def test_the_default_follows_the_affinity_mask(self):
        one = {min(os.sched_getaffinity(0))}
        self.assertIn(b" 1 thread", self.convoy("info", preexec_fn=lambda: os.sched_setaffinity(0, one)))

    def test_a_wrong_count_is_refused(self):
        for count in ("0", "1025", "2x", "-1"):
            self.refused(2, "--threads takes a whole number", "info", f"--threads={count}")
            self.refused(2, "CONVOY_THREADS is a whole number", "info", environment={"CONVOY_THREADS": count})

    def test_results_do_not_depend_on_the_count(self):
        layers = "[conv]\nfilters=8\nsize=3\npad=1\nactivation=leaky\n" * 2
        self.write_model("small", layers, [(index % 7 - 3) / 30 for index in range(2 * 8 + 8 * 9 * (3 + 8))])
        self.write("clip.y4m", grey_clip([10, 10, 90], 160, 120))
        for count in ("1", "2", "7"):
            flags = ["--size", "160x120", "--delta", "lossless", "--threads", count, "--tensors", count]
            self.convoy("run", "small.cfg", "clip.y4m", *flags)
            self.assertEqual(self.read(f"{count}/output0.npy"), self.read("1/output0.npy"))


if __name__ == "__main__":
    main()
