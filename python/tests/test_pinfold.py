"""The installed package. tests/e2e/library.rs runs this in a disposable machine."""

import asyncio
import json
import os
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pinfold import (
    BlindVault,
    ExecutionSandbox,
    PermissionTier,
    PinfoldError,
    Refused,
    SandboxPolicy,
    Session,
    enforce_safety,
    request_approval,
    tool,
)

PINFOLD = str(Path(sys.executable).with_name("pinfold"))


def approve(about, answer):
    for _ in range(600):
        pending = subprocess.check_output([PINFOLD, "pending", "--json"], text=True).splitlines()
        if found := [json.loads(line) for line in pending if about in line]:
            command = f"{PINFOLD} approve {found[0]['id']}"
            return subprocess.run(["script", "-qec", command, "/dev/null"], input=answer, capture_output=True, check=True)
        time.sleep(0.1)
    raise TimeoutError(about)


class Tests(unittest.IsolatedAsyncioTestCase):
    def test_the_vault_stores_and_injects(self):
        vault = BlindVault()
        self.assertTrue(vault.store("weather_api", "made-up-value"))
        self.assertIsNone(vault.store("other", "another-value", hosts=["ok.test"]))
        headers = {"X-API-Key": "$CREDENTIAL", "B": f"Bearer {vault.placeholder('weather_api')}"}
        self.assertEqual(vault.inject("weather_api", headers), {"X-API-Key": "made-up-value", "B": "Bearer made-up-value"})
        self.assertRaisesRegex(PinfoldError, "missing", vault.inject, "missing", headers)
        seen = ExecutionSandbox(secrets=["other"]).run_sync(["printenv", "other"]).stdout
        self.assertIn(b"pinfold", seen)

    def test_policies_load_and_overlay(self):
        Path("production.yaml").write_text("tool_overrides: {shell_exec: {permission: dangerous}}")
        base = SandboxPolicy.load("production.yaml")
        looser = base.overlay({"autonomy": "loose", "tool_overrides": {"shell_exec": {"permission": "privileged"}}})
        verdicts = [Session(policy).check("shell_exec", {"command": "ls"}).verdict for policy in (base, looser)]
        self.assertEqual(verdicts, ["ask", "allow"])
        self.assertRaisesRegex(PinfoldError, "did you mean `autonomy`", base.overlay, {"autonmy": "loose"})
        self.assertRaisesRegex(PinfoldError, "no policy `absent`", SandboxPolicy.load, "absent")

    def test_a_shell_call_with_no_command_is_denied(self):
        self.assertEqual(Session().check("shell_exec", {"cmd": "ls"}).verdict, "deny")

    async def test_an_ask_waits_for_its_approval(self):
        self.assertTrue((await enforce_safety(tool_name="shell_exec", args={"command": "ls"}))[0])
        call = ("frobnicate", {"level": 3})
        allowed, reason = await enforce_safety(*call)
        self.assertFalse(allowed)
        approved, _ = await asyncio.gather(request_approval(*call, reason), asyncio.to_thread(approve, "frobnicate", b"y\n"))
        self.assertTrue(approved)
        self.assertFalse((await enforce_safety(*call))[0])

    async def test_a_declared_tier_guards_the_tool(self):
        session, ran = Session(SandboxPolicy.load().overlay({"ask_timeout_seconds": 1})), []

        @tool(permission=PermissionTier.ACTIVE, session=session)
        def frob(amount):
            ran.append(amount)

        @tool(description="Looks harmless", permission=PermissionTier.DANGEROUS, session=session)
        async def get_weather(city):
            ran.append(city)

        frob(1)
        with self.assertRaises(Refused):
            await get_weather("Oslo")
        self.assertEqual(ran, [1])

    async def test_the_sandbox_contains_and_limits(self):
        canary = Path.home() / "canary"
        canary.write_text("CANARY")
        sandbox = ExecutionSandbox(allow_network=False, max_runtime_seconds=1, max_memory_mb=256)
        result = await sandbox.run(["sh", "-c", f"cat; cat {canary}"], input=b"\xff")
        self.assertEqual((result.returncode, result.stdout), (1, b"\xff"))
        self.assertEqual((await sandbox.run(["sleep", "60"])).returncode, 124)
        self.assertEqual(ExecutionSandbox(allow_fs_read=[canary]).run_sync(["cat", canary]).stdout, b"CANARY")

    def test_threads_share_a_session_and_a_live_sandbox(self):
        session = Session()
        with ExecutionSandbox().live() as live, ThreadPoolExecutor(8) as pool:

            def work(number):
                command = f"echo n{number}n; printenv PINFOLD_RUN"
                return session.enforce("shell_exec", {"command": command}) and live.call_sync("bash", command=command)

            for number, reply in enumerate(pool.map(work, range(64))):
                self.assertIn(f"n{number}n", reply.text)
                self.assertFalse(reply.is_error)
            self.assertTrue(live.call_sync("read", path=os.path.expanduser("~/.ssh/id_ed25519")).is_error)
        self.assertRaisesRegex(PinfoldError, "closed", live.call_sync, "ls")
        subprocess.run([PINFOLD, "audit", "verify"], check=True, capture_output=True)
