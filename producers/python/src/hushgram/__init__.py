"""Private telemetry. Begin with `Device`.

This package holds no privacy logic. It passes each call to hushgram-device, a small program that
comes with it, which randomizes, encrypts, stores and sends.
"""

from __future__ import annotations

from hushgram._device import Device

__all__ = ["Device"]
