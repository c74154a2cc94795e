// Written by `pinfold hook install opencode`. `pinfold hook uninstall opencode` removes it.
import { spawn } from "node:child_process"

const PINFOLD = "pinfold"

// Resolves to nothing if the call may run, and otherwise to the reason why not.
const objection = (payload) =>
  new Promise((resolve) => {
    const hook = spawn(PINFOLD, ["hook", "opencode"], { stdio: ["pipe", "ignore", "pipe"] })
    let reason = ""
    hook.stderr.on("data", (text) => (reason += text))
    hook.stdin.on("error", () => {})
    hook.on("error", (error) => resolve(`Pinfold could not be started: ${error.message}`))
    hook.on("close", (status) => resolve(status === 0 ? undefined : reason || "Pinfold failed"))
    hook.stdin.end(JSON.stringify(payload))
  })

export const Pinfold = async ({ directory }) => ({
  "tool.execute.before": async (input, output) => {
    const reason = await objection({ input, output, directory })
    if (reason !== undefined) throw new Error(reason)
  },
})
