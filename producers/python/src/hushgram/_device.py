"""The calls that an app makes."""

from __future__ import annotations

import binascii
import math
import os

from hushgram._link import Link, encode_line

# Importing typing would slow every start of the host.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from datetime import date

    from hushgram.types import Answer, Caps, Consent, Crowds, Rule, Status, Value

PROTOCOL = 1
PROGRAM = os.path.join(os.path.dirname(__file__), "hushgram-device.exe" if os.name == "nt" else "hushgram-device")
# The program gives up on a locked state folder after 10 seconds, and says so.
SECONDS_FOR_DISK = 12.0
# The program reads no more of a text than this, so a longer one need not cross the pipe.
MAX_TEXT = 65536


class Device:
    """Reports for one app on one machine.

    No method raises. If anything is wrong, the device records nothing and `status` says why. It is safe in threads,
    after `fork` and in `asyncio`, and any number of processes may share one folder. There is no need to close it:
    what was reported is sent after the program has exited.
    """

    def __init__(
        self,
        *,
        dir: str | os.PathLike[str],
        url: str,
        token: str = "",
        signer: str,
        consent: Consent | None = None,
        observed: Mapping[str, Rule] | None = None,
        usage_metrics: bool = False,
        first_use: date | None = None,
        public_dimensions: Mapping[str, str] | None = None,
        pin: Mapping[str, object] | None = None,
        caps: Caps | None = None,
        longitudinal: Sequence[str] | None = None,
        crowds: Crowds | None = None,
        manifest: bytes | None = None,
        gateway_keys: bytes | None = None,
        issuer: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        allow_plaintext: bool = False,
        allow_ci: bool = False,
        outbox: int | None = None,
        program: str | os.PathLike[str] = PROGRAM,
    ) -> None:
        """Starts the device without waiting for it.

        `dir` is a lasting folder for its state. `url` is the edge's, and `token` and `signer` are the contents of the
        two files in the project's `device` folder. `program` names another hushgram-device than the bundled one.
        `first_use` is the `datetime` or `date` of the app's first use, so that an existing user does not count as new.
        docs/pipe.md describes the other options.
        """
        self._forced_off = False
        self._sign_in_token = ""
        self._options: dict[str, object] = {}
        self._link = Link(program, self._first_lines)
        try:
            self._options = {
                # The host may change its working directory before the program is started again.
                "dir": dir and os.path.abspath(dir),
                "ca_file": ca_file and os.path.abspath(ca_file),
                "url": url,
                "token": token,
                "signer": signer,
                "consent": consent,
                "observed": dict(observed or {}),
                "public_dimensions": dict(public_dimensions or {}),
                "usage_metrics": usage_metrics,
                "first_use": first_use and first_use.isoformat(),
                "caps": caps,
                "longitudinal": longitudinal,
                "crowds": crowds,
                "manifest": manifest and binascii.b2a_base64(manifest, newline=False).decode(),
                "gateway_keys": gateway_keys and binascii.b2a_base64(gateway_keys, newline=False).decode(),
                "issuer": issuer,
                "allow_plaintext": allow_plaintext,
                "allow_ci": allow_ci,
                "outbox": outbox,
            }
            if pin is not None:
                self._options["pin"] = dict(pin)
            self._first_lines()  # This finds an option that is no JSON.
            self._link.send(b"")
        except Exception as error:
            self._link.close()
            self._link.problem = f"the options are wrong, so nothing is recorded: {error}"

    def report(self, metric: str, value: Value, *, by: Mapping[str, str] | None = None) -> None:
        """Sends a value now, in the background. Call it whatever the value is, or the call itself reveals the value.

        `by` gives the device's value for each dimension of a breakdown.
        """
        self._send(_request("report", metric, value, by))

    def observe(self, metric: str, value: Value, *, by: Mapping[str, str] | None = None) -> None:
        """Records a value of a metric in `observed`. One report is sent after the window, whatever happened in it."""
        self._send(_request("observe", metric, value, by))

    def check(self, metric: str, value: Value, *, by: Mapping[str, str] | None = None) -> str:
        """For tests: says why a value would not be counted as it is, or returns "" if it would. It sends nothing."""
        answer = self._ask(_request("check", metric, value, by), SECONDS_FOR_DISK)
        return "" if answer["ok"] else answer["error"]["message"]

    def set_consent(self, consent: Consent) -> bool:
        """Stores the user's own choice, which outranks the option `consent`.

        False means that it could not be stored. This process is then off, and the user should be told.
        """
        self._forced_off = self._forced_off or consent != "on"
        answer = self._ask({"call": "set_consent", "consent": consent}, SECONDS_FOR_DISK)
        self._forced_off = not answer["ok"]
        if not answer["ok"]:
            self._link.problem = answer["error"]["message"]
        return answer["ok"]

    def set_sign_in_token(self, token: str) -> None:
        """Gives the user's current sign-in token, which `issuer` asks for if the operator requires passes."""
        self._sign_in_token = _text(token)
        self._send({"call": "set_sign_in_token", "token": self._sign_in_token})

    def flush(self, timeout: float = 5.0) -> bool:
        """Waits for the edge, and says whether nothing that was reported is left to send."""
        return self._ask_edge("flush", timeout)

    def refresh(self, timeout: float = 5.0) -> bool:
        """Fetches the list of metrics now, which otherwise happens about once a day."""
        return self._ask_edge("refresh", timeout)

    def status(self) -> Status:
        """What the device has sent and spent, and what keeps it from working."""
        empty: Status = {
            "consent": "off",
            "spent_today": 0.0,
            "spending": [],
            "records": [],
            "drops": {},
            "replaced": 0,
            "problem": "",
            "text": "Telemetry is not running.\n",
        }
        status = self._ask({"call": "status"}, SECONDS_FOR_DISK).get("status", empty)
        if self._link.problem:
            status["problem"] = f"{self._link.problem}\n{status['problem']}".rstrip()
            status["text"] += f"Problem: {self._link.problem}\n"
        return status

    def close(self) -> None:
        """Stops recording, without waiting for the send."""
        try:
            self._link.close()
        except Exception as error:
            self._link.problem = str(error)

    def __enter__(self) -> Device:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _first_lines(self) -> bytes:
        # Until a choice is stored, a new program must not send what is waiting.
        options = {**self._options, "consent": "off"} if self._forced_off else self._options
        lines = encode_line({"call": "open", "protocol": PROTOCOL, "options": options})
        if self._sign_in_token:
            lines += encode_line({"call": "set_sign_in_token", "token": self._sign_in_token})
        return lines

    def _send(self, request: dict[str, object]) -> None:
        try:
            self._link.send(encode_line(request))
        except Exception as error:
            self._link.problem = f"{request['call']} failed: {error}"

    def _ask(self, request: dict[str, object], seconds: float) -> Answer:
        try:
            return self._link.ask(request, seconds)
        except Exception as error:
            self._link.problem = f"{request['call']} failed: {error}"
            return {"ok": False, "error": {"message": self._link.problem}}

    def _ask_edge(self, call: str, timeout: float) -> bool:
        seconds = timeout if isinstance(timeout, (int, float)) else 5.0
        return self._ask({"call": call, "seconds": seconds}, seconds)["ok"]


def _request(call: str, metric: str, value: Value, by: Mapping[str, str] | None) -> dict[str, object]:
    """A value that cannot be converted counts as the default, since leaving the report out would reveal it."""
    request: dict[str, object] = {"call": call, "metric": metric}
    try:
        if by:
            request["by"] = {_text(name): _text(group) for name, group in by.items()}
        if isinstance(value, str):
            request["value"] = value[:MAX_TEXT]
        elif value is None or isinstance(value, bool):
            request["value"] = value
        elif hasattr(value, "__float__"):
            number = value.__float__()
            # JSON has no NaN or infinity.
            if math.isfinite(number):
                request["value"] = number
            else:
                request["written"] = str(number)
        else:
            request["value"] = [_text(flag) for flag in value]
    except Exception:
        pass
    return request


def _text(value: object) -> str:
    return (value if isinstance(value, str) else str(value))[:MAX_TEXT]
