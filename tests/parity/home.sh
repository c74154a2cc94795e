# The home of a developer who uses many languages. Every tool's settings name the test's own registry.
set -e
cd
programs=~/../outside/programs
url=http://registry.test:8080
put() { [[ $1 != */* ]] || mkdir -p "${1%/*}" && cat >"$1"; }

put .profile <<'END'
export NVM_DIR=~/.nvm PNPM_HOME=~/.local/share/pnpm DOTNET_ROOT=/mnt/tools/toolchains/lib/dotnet
export DOTNET_NOLOGO=1 DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=false
export DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 MSBUILDDISABLENODEREUSE=1 UseSharedCompilation=false NuGetAudit=false
export DO_NOT_TRACK=1 NO_COLOR=1 EDITOR=true GITHUB_TOKEN=made-up
PATH=~/.local/bin:$NVM_DIR/versions/node/v1/bin:$PNPM_HOME:~/.cargo/bin:~/go/bin:~/.dotnet/tools:~/.bun/bin:$PATH
PATH=$PATH:~/.config/composer/vendor/bin:/mnt/tools/node-managers/bin:/mnt/tools/toolchains/bin:$DOTNET_ROOT
for gems in ~/.local/share/gem/ruby/*/bin; do PATH=$PATH:$gems; done
END

# Node, as nvm lays it out.
node=.nvm/versions/node/v1
mkdir -p $node/{bin,lib/node_modules} .local/{bin,lib} .cargo/bin go/bin
ln "$programs/node" $node/bin
put .npmrc <<<"registry=$url/npm/"$'\naudit=false\nfund=false\nupdate-notifier=false\ninit-author-name=Ada'
put .yarnrc <<<"registry \"$url/npm/\""$'\ndisable-self-update-check true'

ln "$programs"/uv{,x} .local/bin
put .local/bin/pip <<<$'#!/bin/sh\nexec python3 /usr/share/python-wheels/pip-*.whl/pip "$@"'
sed -i "s|/usr/share/python-wheels/pip-\*.whl|$(echo /usr/share/python-wheels/pip-*.whl)|" .local/bin/pip
chmod +x .local/bin/pip
put .local/bin/poetry <<<$'#!/bin/sh\nexec /mnt/tools/toolchains/bin/python -m poetry "$@"'
chmod +x .local/bin/poetry
put .config/pip/pip.conf <<<"[global]
index-url = $url/pypi
trusted-host = registry.test
break-system-packages = true
disable-pip-version-check = true
no-compile = false"
put .config/uv/uv.toml <<<"index-url = '$url/pypi'"

put .cargo/config.toml <<<"[source.crates-io]
replace-with = 'ours'
[source.ours]
registry = 'sparse+$url/cargo/'
[alias]
go = 'run --quiet'"
put .config/go/env <<<"GOPROXY=$url/go"$'\nGOSUMDB=off'

put .m2/settings.xml <<<"<settings><mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url>$url/maven</url></mirror></mirrors></settings>"
put .gradle/gradle.properties <<<$'org.gradle.daemon=false\nsigningPassword=made-up\nverbose=true'
put .gradle/init.gradle <<<"allprojects { repositories { maven { url = '$url/maven'; allowInsecureProtocol = true } } }"
put .nuget/NuGet/NuGet.Config <<<"<configuration><packageSources><clear/><add key='ours' value='$url/nuget/index.json' allowInsecureConnections='true'/></packageSources></configuration>"

put .gemrc <<<$':sources:\n- '"$url/gems/"$'\ngem: --no-document'
put .bundle/config <<<$'---\nBUNDLE_PATH: "vendor/bundle"\nBUNDLE_MIRROR__ALL: "'"$url/gems/"'"'
put .config/composer/config.json <<<'{"config": {"secure-http": false}, "repositories": [{"type": "composer", "url": "'$url'/composer"}, {"packagist.org": false}]}'

put .gitconfig <<<$'[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = trunk\n[alias]\nwho = log -1 --format=%an'
put .config/git/ignore <<<'*.scratch'
put .hgrc <<<$'[ui]\nusername = Ada <ada@example.com>\n[alias]\nwho = log -l 1 -T "{author|person}\\n"'
put .config/jj/config.toml <<<$'[user]\nname = "Ada"\nemail = "ada@example.com"'
put .subversion/config <<<$'[miscellany]\nglobal-ignores = *.scratch'
