"""The installed package. tests/e2e/library.rs runs this in a disposable machine."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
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


def listed(*command):
    return subprocess.check_output([PINFOLD, *command, "--json"], text=True)


async def until(condition):
    async def poll():
        while not condition():
            await asyncio.sleep(0.02)

    await asyncio.wait_for(poll(), 60)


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
        vault.store("other", "a-newer-value")
        self.assertIn('["ok.test"]', listed("secret", "list"))
        self.assertRaisesRegex(PinfoldError, "every host", vault.store, "wide", "a-value", hosts=["*"])

    def test_the_vault_with_hosts_injects_only_for_those(self):
        vault = BlindVault()
        vault.store("bound", "made-up-value", hosts=["ok.test"])
        headers = {"X-API-Key": "$CREDENTIAL"}
        self.assertEqual(vault.inject("bound", headers, "https://OK.test/a/../b"), {"X-API-Key": "made-up-value"})
        self.assertEqual(vault.inject("bound", headers), {"X-API-Key": "made-up-value"})
        for url in ("https://no.test/", "http://ok.test/", "https://ok.test:8443/", "https://ok.test@no.test/"):
            self.assertRaisesRegex(PinfoldError, "goes only to ok.test", vault.inject, "bound", headers, url)

    def test_policies_load_and_overlay(self):
        Path("production.yaml").write_text("tool_overrides: {shell_exec: {permission: dangerous}}")
        base = SandboxPolicy.load("production.yaml")
        looser = base.overlay({"autonomy": "loose", "tool_overrides": {"shell_exec": {"permission": "privileged"}}})
        verdicts = [Session(policy).check("shell_exec", {"command": "ls"}).verdict for policy in (base, looser)]
        self.assertEqual(verdicts, ["ask", "allow"])
        self.assertRaisesRegex(PinfoldError, "did you mean `autonomy`", base.overlay, {"autonmy": "loose"})
        self.assertRaisesRegex(PinfoldError, "max_memory_mb", ExecutionSandbox, max_memory_mb=0.5)
        self.assertWarnsRegex(UserWarning, "absent does not exist", ExecutionSandbox, allow_fs_write=["absent"])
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

    def test_a_declared_tier_is_never_lost(self):
        session = Session(SandboxPolicy.load().overlay({"ask_timeout_seconds": 1}))
        dangerous, passive = (
            tool(name="twin", permission=tier, session=session)(lambda **_: "ran")
            for tier in (PermissionTier.DANGEROUS, PermissionTier.PASSIVE)
        )
        self.assertEqual(passive(), "ran")
        self.assertRaises(Refused, dangerous)
        self.assertEqual(session.check("twin", {}).tier, "dangerous")
        self.assertRaisesRegex(Refused, "credentials", passive, path="~/.ssh/id_ed25519")

        shell = tool(name="shell.exec", permission=PermissionTier.PRIVILEGED, session=session)(lambda command: "ran")
        self.assertTrue(session.check("shell_exec", {"command": "ls"}))
        self.assertRaisesRegex(Refused, "declared privileged", shell, "ls")
        self.assertEqual(session.check("shell.exec", {"command": "git push --force"}).tier, "dangerous")

    def test_a_url_counts_as_if_it_were_fetched(self):
        listing = Session(SandboxPolicy.load().overlay({"sandbox": {"allow_network": ["no.test"]}}))
        offline = Session(SandboxPolicy.load().overlay({"sandbox": {"allow_network": False}}))
        for arguments in ({"url": "https://no.test/a/../b"}, {"page_urls": ["no.test/a"]}):
            self.assertTrue(listing.check("get_page", arguments))
            self.assertEqual(Session().check("get_page", arguments).rule, "net.unlisted")
            self.assertEqual(offline.check("get_page", arguments).rule, "net.off")
        self.assertTrue(offline.check("get_page", {"title": "https://no.test"}))

    def test_a_refused_tool_does_not_run(self):
        session = Session(SandboxPolicy.load().overlay({"rules": [{"deny": "fs.write", "path": "docs/**"}]}))
        save = tool(name="save", permission=PermissionTier.ACTIVE, session=session)(lambda path: "ran")
        self.assertRaises(Refused, save, path="docs/x")
        self.assertEqual(save(path="notes/x"), "ran")

    def test_the_policy_is_on_no_command_line(self):
        policy = SandboxPolicy.load().overlay({"sandbox": {"env": ["CANARY=in-the-policy"]}})
        with ExecutionSandbox(policy).live() as live:
            self.assertIn("in-the-policy", live.call_sync("bash", command="printenv CANARY").text)
            lines = subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)
        self.assertIn("mcp serve", lines)
        self.assertNotIn("in-the-policy", lines)

    def test_a_wait_for_approval_can_be_given_up(self):
        session = Session(SandboxPolicy.load().overlay({"ask_timeout_seconds": 3600}))

        async def cancel():
            asking = [asyncio.create_task(request_approval("unhurried", {"n": n}, session=session)) for n in range(40)]
            await until(lambda: listed("pending").count("\n") >= 40)
            self.assertTrue((await enforce_safety("get_time", {}, session))[0])
            for task in asking:
                task.cancel()

        def interrupt():
            asyncio.run(until(lambda: "interrupted" in listed("pending")))
            os.kill(os.getpid(), signal.SIGINT)

        asyncio.run(cancel())
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        threading.Thread(target=interrupt).start()
        self.assertRaises(KeyboardInterrupt, session.request_approval, "interrupted", {})
        approve("interrupted", b"y\n")
        self.assertTrue(session.enforce("interrupted", {}))

    async def test_live_calls_run_side_by_side_and_can_be_cancelled(self):
        async with ExecutionSandbox().live() as live:
            meet = "touch /tmp/{}; until test -e /tmp/{}; do sleep 0.02; done"
            replies = await asyncio.gather(*(live.call("bash", command=meet.format(*names)) for names in ("ab", "ba")))
            self.assertEqual([reply.is_error for reply in replies], [False, False])

            def sleeps():
                return not live.call_sync("bash", command="pgrep -x sleep").is_error

            sleeping = asyncio.create_task(live.call("bash", command="sleep 500", timeout_seconds=600))
            await until(sleeps)
            sleeping.cancel()
            await until(lambda: not sleeps())

            self.assertIn("10 MB", (await live.call("write", path=Path("large"), content="x" * (11 << 20))).text)
            left = asyncio.create_task(live.call("bash", command="sleep 500", timeout_seconds=600))
            await until(sleeps)
        with self.assertRaisesRegex(PinfoldError, "has ended"):
            await left

    async def test_the_sandbox_contains_and_limits(self):
        canary = Path.home() / "canary"
        canary.write_text("CANARY")
        sandbox = ExecutionSandbox(allow_network=False, max_runtime_seconds=1, max_memory_mb=256)
        result = await sandbox.run(["sh", "-c", f"cat; cat {canary}"], input=b"\xff")
        self.assertEqual((result.returncode, result.stdout), (1, b"\xff"))
        self.assertEqual((await sandbox.run(["sleep", "60"])).returncode, 124)
        self.assertEqual(ExecutionSandbox(allow_fs_read=[canary]).run_sync(["cat", canary]).stdout, b"CANARY")

    def test_a_sandbox_cannot_change_the_environment_that_starts_it(self):
        project, module = Path(sys.prefix).parent, sys.modules["pinfold"].__file__
        script = f"touch control; for file in {PINFOLD} {module} {sys.prefix}/pyvenv.cfg; do chmod u+w $file && echo $file; done"
        unguarded = subprocess.run([PINFOLD, "run", "sh", "-c", script], cwd=project, capture_output=True, check=True)
        self.assertEqual(len(unguarded.stdout.split()), 3)
        (project / "control").unlink()
        self.assertEqual(ExecutionSandbox(cwd=project).run_sync(["sh", "-c", script]).stdout, b"")
        self.assertTrue((project / "control").exists())
        with ExecutionSandbox(cwd=project).live() as live:
            self.assertTrue(live.call_sync("write", path=module, content="").is_error)
            self.assertFalse(live.call_sync("delete", path="control").is_error)

    def test_a_thread_with_a_small_stack_judges_the_deepest_command(self):
        command = "if :; then " * 250 + "true" + "; fi" * 250
        usual = threading.stack_size(256 << 10)
        self.addCleanup(threading.stack_size, usual)
        with ThreadPoolExecutor(1) as pool:
            self.assertTrue(pool.submit(Session().enforce, "shell_exec", {"command": command}).result())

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
