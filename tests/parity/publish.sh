# Fills the registry with a package called greet for each language, and unpacks the programs that homes link to.
set -e
cd ~/../outside
mkdir -p registry source programs
python3 -m zipfile -e /mnt/tools/packages/uv-*.whl source/uv
install source/uv/*/scripts/uv{,x} /usr/bin/node programs
registry=$PWD/registry
url=http://registry.test:8080
ln -s /mnt/tools/packages/* /usr/share/python-wheels/*.whl "$registry"
ln -s /usr/share/maven-repo "$registry/maven"
cd source
put() { mkdir -p "$(dirname "$1")" && cat >"$1"; }
zipped() { mkdir -p "$(dirname "$1")" && find "${@:2}" -type f | python3 -c '
import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for name in sys.stdin.read().split("\n")[:-1]:
        archive.write(name)' "$1"; }

put package/package.json <<<'{"name": "greet", "version": "1.0.0", "bin": {"greet": "cli.js"}}'
put package/index.js <<<'module.exports = "hello"'
put package/cli.js <<<$'#!/usr/bin/env node\nconsole.log("hello")'
tar -czf "$registry/greet-1.0.0.tgz" package

put greet.py <<<$'def main():\n    print("hello")'
put greet-1.0.dist-info/METADATA <<<$'Metadata-Version: 2.1\nName: greet\nVersion: 1.0'
put greet-1.0.dist-info/WHEEL <<<$'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any'
put greet-1.0.dist-info/entry_points.txt <<<$'[console_scripts]\ngreet = greet:main'
put greet-1.0.dist-info/RECORD <<<"$(printf '%s,,\n' greet.py greet-1.0.dist-info/{METADATA,WHEEL,entry_points.txt,RECORD})"
zipped "$registry/greet-1.0-py3-none-any.whl" greet.py greet-1.0.dist-info

put greet-1.0.0/Cargo.toml <<<$'[package]\nname = "greet"\nversion = "1.0.0"\nedition = "2021"\n[features]\ndefault = ["std"]\nstd = ["alloc"]\nalloc = []'
put greet-1.0.0/src/main.rs <<<'fn main() { println!("hello"); }'
tar -czf "$registry/greet-1.0.0.crate" greet-1.0.0

module=example.test/greet
put $module@v1.0.0/go.mod <<<"module $module"
put $module@v1.0.0/main.go <<<$'package main\nfunc main() { println("hello") }'
put $module@v1.0.0/word/word.go <<<$'package word\nconst Hello = "hello"'
zipped "$registry/go/$module/@v/v1.0.0.zip" $module@v1.0.0
put "$registry/go/$module/@v/list" <<<v1.0.0
put "$registry/go/$module/@v/v1.0.0.info" <<<'{"Version": "v1.0.0"}'
put "$registry/go/$module/@v/v1.0.0.mod" <<<"module $module"

put Greet.nuspec <<<'<package><metadata><id>Greet</id><version>1.0.0</version><authors>a</authors><description>a</description></metadata></package>'
put build/Greet.targets <<<'<Project><ItemGroup><Compile Include="$(MSBuildThisFileDirectory)Greet.cs"/></ItemGroup></Project>'
put build/Greet.cs <<<'static class Greet { public const string Hello = "hello"; }'
zipped "$registry/nuget/greet/1.0.0/greet.1.0.0.nupkg" Greet.nuspec build
put "$registry/nuget/greet/index.json" <<<'{"versions": ["1.0.0"]}'
put "$registry/nuget/index.json" <<<'{"version": "3.0.0", "resources": [{"@id": "'$url'/nuget/", "@type": "PackageBaseAddress/3.0.0"}]}'

put php/greet.php <<<'<?php const HELLO = "hello";'
put php/greet <<<$'#!/usr/bin/env php\n<?php echo "hello\\n";'
mkdir "$registry/composer"
tar -cf "$registry/composer/greet.tar" php
put "$registry/composer/packages.json" <<<'{"packages": {"acme/greet": {"1.0.0": {"name": "acme/greet", "version": "1.0.0",
  "bin": ["greet"], "autoload": {"files": ["greet.php"]}, "dist": {"type": "tar", "url": "'$url'/composer/greet.tar"}}}}}'

# Only the whole suite has Ruby.
if command -v gem; then
  put lib/greet.rb <<<'HELLO = "hello"'
  put bin/greet <<<$'#!/usr/bin/env ruby\nputs "hello"'
  put greet.gemspec <<<'Gem::Specification.new("greet", "1.0.0") { |s| s.summary = s.author = "a"; s.files = ["lib/greet.rb"]; s.executables = ["greet"] }'
  mkdir -p "$registry/gems/gems"
  gem build greet.gemspec --output "$registry/gems/gems/greet-1.0.0.gem"
  gem generate_index --directory "$registry/gems"
fi
