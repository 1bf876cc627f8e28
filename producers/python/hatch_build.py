"""Builds hushgram-device into the wheel. GOOS and GOARCH choose another platform than this one."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.config import BuilderConfig
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

# The program is static, so one Linux wheel serves both glibc and musl.
PLATFORMS = {
    "linux/amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
    "windows/amd64": "win_amd64",
    "windows/arm64": "win_arm64",
}


class Version(MetadataHookInterface):
    """Takes the version from HUSHGRAM_VERSION, which `task release` sets."""

    def update(self, metadata: dict[str, Any]) -> None:
        metadata["version"] = os.environ.get("HUSHGRAM_VERSION", "0.0.0")


class Program(BuildHookInterface[BuilderConfig]):
    """Compiles the program from the checkout that holds this package."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if shutil.which("go") is None:
            raise RuntimeError("building hushgram from source needs Go; install Go 1.26 or later, or install a wheel")
        platform = "/".join(self._go("env", "GOOS", "GOARCH").split())
        name = "hushgram-device.exe" if platform.startswith("windows/") else "hushgram-device"
        self._folder = tempfile.TemporaryDirectory()
        program = str(Path(self._folder.name, name))
        flags = f"-s -w -X main.version={self.metadata.version}"
        self._go("build", "-buildvcs=false", "-trimpath", "-ldflags", flags, "-o", program, "./cmd/hushgram-device")

        build_data["force_include"][program] = f"hushgram/{name}"
        build_data["force_include"][str(self._checkout / "LICENSE")] = "hushgram/LICENSE"
        build_data["pure_python"] = False
        if platform in PLATFORMS:
            build_data["tag"] = f"py3-none-{PLATFORMS[platform]}"
        else:
            build_data["infer_tag"] = True

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()

    @property
    def _checkout(self) -> Path:
        return Path(self.root).parents[1]

    def _go(self, *arguments: str) -> str:
        environment = {**os.environ, "CGO_ENABLED": "0"}
        return subprocess.check_output(["go", *arguments], cwd=self._checkout, env=environment, text=True)
