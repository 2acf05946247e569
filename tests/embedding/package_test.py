"""Uses the build in CONVOY_BUILD as other projects would: installed, from a .deb, and as a subproject.

Nothing here compiles the library again.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools/demo"))

import scene  # noqa: E402
from demo import match, truth  # noqa: E402
from detector import write_detector  # noqa: E402

BUILD = Path(os.environ["CONVOY_BUILD"])
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
FRAMES = 6
NO_GPU = 77


def run(*command, stdin=b"", **variables):
    done = subprocess.run(command, input=stdin, capture_output=True, env={**os.environ, **variables}, check=False)
    assert done.returncode == 0, f"{command}: {done.returncode}\n{done.stdout.decode()}{done.stderr.decode()}"
    return done.stdout.decode()


def configure(source, build, *options):
    run(CACHE["CMAKE_COMMAND"], "-S", source, "-B", build, "-G", CACHE["CMAKE_GENERATOR"], *options)


def rgb_frames():
    """The demo's things, on grey."""
    for frame in range(FRAMES):
        pixels = bytearray([110]) * (3 * scene.WIDTH * scene.HEIGHT)
        for thing, (left, top, _, _) in zip(scene.THINGS, scene.true_boxes(frame)):
            for row, margin in enumerate(thing.margins()):
                start, count = 3 * ((top + row) * scene.WIDTH + left + margin), thing.width - 2 * margin
                pixels[start : start + 3 * count] = bytes(thing.colour) * count
        yield pixels


class WithFolder(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(tempfile.mkdtemp(prefix="convoy-test-"))
        cls.addClassCleanup(shutil.rmtree, cls.folder)


class Installed(WithFolder):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        run(CACHE["CMAKE_COMMAND"], "--install", BUILD, "--prefix", cls.folder / "first")
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved")
        cls.libraries = cls.prefix / CACHE["CMAKE_INSTALL_LIBDIR"]
        write_detector(cls.folder / "things.cfg")

    def check_detector(self, program, **variables):
        arguments = (self.folder / "things.cfg", str(scene.WIDTH), str(scene.HEIGHT))
        lines = run(program, *arguments, stdin=b"".join(rgb_frames()), **variables)
        found = [[] for _ in range(FRAMES)]
        for frame, index, box in re.findall(r"frame (\d+): class (\d+), score \S+, box (.*)", lines):
            found[int(frame)].append({"class": int(index), "box": [float(side) for side in box.split()]})
        result = match(truth(FRAMES), found)
        self.assertEqual((result.found, result.extra), (result.wanted, 0), lines)
        return lines

    def check_examples(self, programs):
        self.assertEqual(self.check_detector(programs / "detect"), self.check_detector(programs / "detect-c"))
        self.assertEqual(
            run(programs / "sparse-by-hand").splitlines(),
            [
                "frame 0: recomputed 65536 pixels; beside the new spot: 1",
                "frame 1: recomputed 9 pixels; beside the new spot: 2",
                "frame 2: recomputed 9 pixels; beside the new spot: 3",
            ],
        )
        self.assertEqual(run(programs / "outside-op"), "1 becomes 10\n2 becomes 20\n")
        self.assertEqual(run(programs / "outside-backend"), "toy: 0 2 3 0\n")
        if CACHE["CONVOY_CUDA"] == "ON":
            done = subprocess.run([programs / "cuda-host"], capture_output=True, text=True, check=False)
            self.assertIn(done.returncode, (0, NO_GPU), done.stderr)
            self.assertTrue(done.returncode == NO_GPU or "became 0.5, 1.5 and 2.5" in done.stdout, done.stdout)

    def test_examples_link_either_library(self):
        build = self.folder / "examples"
        options = [f"-DCMAKE_PREFIX_PATH={self.prefix}"]
        options += [f"-DCMAKE_{language}_FLAGS=-Wall -Wpedantic -Werror" for language in ("C", "CXX")]
        for static in (False, True):
            with self.subTest(static=static):
                configure(ROOT / "examples", build, *options, f"-DConvoy_USE_STATIC_LIBS={static}")
                run(CACHE["CMAKE_COMMAND"], "--build", build)
                self.assertEqual("libconvoy.so.0" in run("readelf", "--dynamic", build / "detect"), not static)
                self.check_examples(build)

    def test_the_package_serves_requests_for_earlier_releases(self):
        project = self.folder / "earlier"
        project.mkdir()
        (project / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.22)\nproject(Earlier C)\nfind_package(Convoy 0.0 REQUIRED)\n"
        )
        configure(project, project / "build", f"-DCMAKE_PREFIX_PATH={self.prefix}")

    @unittest.skipUnless(shutil.which("pkg-config"), "needs pkg-config")
    def test_pkg_config_serves_c99(self):
        program = self.folder / "detect"
        for static in (False, True):
            with self.subTest(static=static):
                query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "convoy"]
                flags = run(*query, PKG_CONFIG_PATH=str(self.libraries / "pkgconfig"))
                flags = flags.replace("-lconvoy", "-l:libconvoy.a") if static else flags
                run(
                    "cc", "-std=c99", "-Wpedantic", "-Werror", ROOT / "examples/detect.c", "-o", program, *flags.split()
                )
                self.check_detector(program, **({} if static else {"LD_LIBRARY_PATH": str(self.libraries)}))

    def check_syntax(self, source: Path) -> None:
        run(os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", f"-I{self.prefix}/include", "-xc++", source)

    def test_each_header_compiles_alone(self) -> None:
        headers = sorted(self.prefix.glob("include/convoy/**/*.h*"))
        self.assertIn(self.prefix / "include/convoy/dlpack.h", headers)
        for header in headers:
            with self.subTest(header=header.name):
                self.check_syntax(header)

    def test_the_snippets_of_the_docs_compile(self) -> None:
        snippets = self.folder / "snippets.cpp"
        run(sys.executable, "-B", ROOT / "tests/docs/cpp_snippets.py", snippets, *sorted(ROOT.glob("docs/*.md")))
        self.check_syntax(snippets)

    def test_the_package_names_no_folder_of_the_build(self) -> None:
        for file in [*self.libraries.glob("cmake/Convoy/*"), self.libraries / "pkgconfig/convoy.pc"]:
            self.assertNotIn(str(ROOT), file.read_text(), file)


@unittest.skipUnless(shutil.which("dpkg-shlibdeps") and shutil.which("file"), "needs dpkg-dev and file")
class Debian(WithFolder):
    def test_deb_holds_the_package_and_names_what_it_needs(self):
        run(CACHE["CMAKE_CPACK_COMMAND"], "--config", BUILD / "CPackConfig.cmake", "-B", self.folder)
        (deb,) = self.folder.glob("convoy_*.deb")
        self.assertIn("libstdc++6", run("dpkg-deb", "--field", deb, "Depends"))
        run("dpkg-deb", "--extract", deb, self.folder)
        libraries = self.folder / "usr" / CACHE["CMAKE_INSTALL_LIBDIR"]
        for name in ("libconvoy.so", "libconvoy.a", "cmake/Convoy/ConvoyConfig.cmake", "pkgconfig/convoy.pc"):
            self.assertTrue((libraries / name).is_file(), name)
        self.assertTrue((self.folder / "usr/include/convoy/convoy.h").is_file())
        if CACHE["CONVOY_TOOLS"] == "ON":
            self.assertIn(CACHE["CMAKE_PROJECT_VERSION"], run(self.folder / "usr/bin/convoy", "--version"))


class Subproject(WithFolder):
    def check(self, name, *options):
        build = self.folder / name
        configure(ROOT / "tests/embedding/subproject", build, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options)
        commands = {
            Path(entry["file"]).relative_to(ROOT): shlex.split(entry["command"])
            for entry in json.loads((build / "compile_commands.json").read_text())
            if Path(entry["file"]).is_relative_to(ROOT)
        }
        self.assertEqual({file.parts[0] for file in commands}, {"core", "ops", "backends", "net", "capi", "examples"})
        for file, words in commands.items():
            if file.parts[0] == "examples":
                leaked = [word for word in words if re.match(r"-[DWfOm]", word)]
                private = [word for word in words if word.startswith(f"-I{ROOT}") and not word.endswith("/include")]
                self.assertEqual(leaked + private, [], file)
        self.assertIn("CMAKE_BUILD_TYPE:STRING=\n", (build / "CMakeCache.txt").read_text())
        self.assertIn("Total Tests: 0", run(CACHE["CMAKE_CTEST_COMMAND"], "--test-dir", build, "--show-only"))
        run(CACHE["CMAKE_COMMAND"], "--install", build, "--prefix", build / "installed")
        self.assertFalse((build / "installed").exists())

    def test_add_subdirectory(self):
        self.check("added")

    def test_fetch_content(self):
        self.check("fetched", "-DFETCH=ON")


if __name__ == "__main__":
    unittest.main()
