version: 1
name: osv
description: Looks up a project's locked dependencies in the OSV database of known vulnerabilities.
module: osv.wasm
tools:
  - name: check
    description: List the known vulnerabilities of the exact versions in a Cargo.lock, uv.lock, poetry.lock or requirements.txt.
    arguments:
      path: { type: string, description: The file to check }
    required: [path]
grants:
  read: ["**/Cargo.lock", "**/uv.lock", "**/poetry.lock", "**/requirements*.txt"]
  hosts: [api.osv.dev]
