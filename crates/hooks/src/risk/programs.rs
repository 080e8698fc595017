//! The programs that are known, and what they do. [`Program::rules`] explains the patterns.

use super::rules::Effect::{self, Copies, Is, RunsCode, WritesFrom};
use super::rules::Program;
use super::{Risk, listed};

const READS: Effect = Is(Risk::ReadOnly);
const EDITS: Effect = Is(Risk::FileModification);
const BUILDS: Effect = Is(Risk::BuildAffecting);
const DEPLOYS: Effect = Is(Risk::DeployAffecting);
const DESTROYS: Effect = Is(Risk::Destructive);

/// The pattern that every call matches.
const ALWAYS: &str = "";
/// What a task does is not known, but its name often tells.
const SHIPPING_TASK: &str = "~deploy, ~publish, ~release, ~push, ~upload, ~migrate";

pub(super) fn find(name: &str) -> Option<&'static Program> {
    // `python3.12` is `python3`, and `mkfs.ext4` is `mkfs`.
    let family = name.split_once('.').map(|(family, _)| family);
    let name = family.filter(|family| listed("python3 pip3 mkfs", family)).unwrap_or(name);
    [FILES, GIT, BUILD, DEPLOY].into_iter().flatten().find(|program| listed(program.names, name))
}

#[rustfmt::skip]
const FILES: &[Program] = &[
    Program::new(
        ": [ b2sum base64 basename break cal cat cksum cmp column comm continue cut df diff dig \
         dirname dirs du echo egrep exit expand expr false fgrep file fmt fold free getconf grep \
         groups head hexdump id join jq locale ls lscpu lsof md5sum nl nproc nslookup od paste \
         pgrep ping popd printenv ps pwd readlink realpath return rev seq set sha1sum sha256sum \
         sha512sum shasum shift sleep stat strings tac tail test tr true tty type uname uptime \
         wait wc whereis which whoami yes",
        &[(READS, ALWAYS)],
    ),
    Program::new("printf", &[(READS, ALWAYS), (RunsCode, "-v")]),
    Program::new("rg", &[(READS, ALWAYS), (RunsCode, "--pre, --hostname-bin")]),
    Program::new("fd fdfind", &[(READS, ALWAYS), (RunsCode, "-x, -X, --exec-batch")]),
    Program::new("sort tree", &[(READS, ALWAYS), (RunsCode, "--compress-program")]).outputs("-o --output"),
    Program::new("uniq xxd", &[(WritesFrom(1), ALWAYS)]).valued("-f -s -w -l -g"),
    Program::new("date", &[(READS, ALWAYS), (DEPLOYS, "-s, --set")]),
    Program::new("hostname", &[(READS, "$")]),
    Program::new("tee mv rmdir", &[(WritesFrom(0), ALWAYS)]).outputs("-t --target-directory"),
    Program::new("mkdir touch", &[(WritesFrom(0), ALWAYS)]).valued("-m -d -r -t"),
    Program::new("cp ln install", &[(Copies, ALWAYS)]).valued("-m -o -g").outputs("-t --target-directory"),
    Program::new("chmod chown chgrp", &[(WritesFrom(0), ALWAYS), (DEPLOYS, "-R, --recursive")]),
    Program::new("gzip gunzip bzip2 bunzip2 xz unxz zstd", &[(WritesFrom(0), ALWAYS)]),
    Program::new("mktemp patch split", &[(EDITS, ALWAYS)]),
    Program::new("zip", &[(EDITS, ALWAYS), (DESTROYS, "-m, --move"), (RunsCode, "-T")]),
    Program::new("unzip", &[(EDITS, ALWAYS)]).outputs("-d"),
    Program::new("tar", &[
        (EDITS, ALWAYS),
        (DESTROYS, "--remove-files, --recursive-unlink"),
        (RunsCode, "-I, -F, --to-command, --checkpoint-action, --use-compress-program, --rsh-command"),
    ]).outputs("-C --directory"),
    Program::new("rsync", &[
        (Copies, ALWAYS),
        (DEPLOYS, "~:"),
        (DESTROYS, "--delete-after, --delete-before, --delete-during, --delete-excluded, --remove-source-files"),
        (RunsCode, "-e, --rsh, --rsync-path"),
    ]),
    Program::new("curl", &[
        (READS, ALWAYS),
        (EDITS, "-O, --remote-name"),
        (DEPLOYS, "-X, -d, -F, -T, --request, --json, --form-string, --upload-file, --data-ascii, \
            --data-binary, --data-raw, --data-urlencode"),
        (RunsCode, "-K, --config"),
    ]).valued("-H -A -u -w").outputs("-o -D -c --output --dump-header --cookie-jar"),
    Program::new("wget", &[
        (EDITS, ALWAYS),
        (DEPLOYS, "--post-data, --post-file, --method"),
        (RunsCode, "-e, --execute, --use-askpass"),
    ]).outputs("-O -P -o --output-document --directory-prefix"),
    Program::new(
        "rm unlink shred truncate dd mkfs mkswap wipefs fdisk parted kill killall pkill shutdown \
         reboot halt poweroff userdel dropdb",
        &[(DESTROYS, ALWAYS)],
    ),
    Program::new(
        "awk gawk mawk perl ruby php lua node deno osascript pwsh fish npx bunx uvx source . \
         psql mysql sqlite3 redis-cli",
        &[(RunsCode, ALWAYS)],
    ),
];

#[rustfmt::skip]
const GIT: &[Program] = &[
    Program::new("git", &[
        (READS, "status|log|diff|show|blame|grep|shortlog|describe|branch|tag|reflog|config|version, \
            rev-parse|rev-list|ls-files|ls-tree|ls-remote|cat-file|merge-base|show-ref|for-each-ref, \
            check-ignore|diff-tree|name-rev|range-diff|count-objects, remote $, remote show|get-url, \
            stash|worktree list, stash show, submodule status, clean -n"),
        (EDITS, "add|commit|checkout|switch|restore|reset|merge|rebase|cherry-pick|revert|apply|am, \
            fetch|pull|clone|init|mv|rm|format-patch, branch|tag *, stash $, \
            stash push|pop|apply|save, worktree add, remote add"),
        (BUILDS, "submodule add|init|sync|update"),
        (DEPLOYS, "push, remote set-url|rename|remove|rm"),
        (DESTROYS, "reset --hard, clean -f, clean --force, rm -f, rm --force, prune, gc --prune, \
            filter-branch|filter-repo, stash drop|clear, reflog expire|delete, update-ref -d, \
            push -f, push -d, push --force-with-lease, push --delete, push --mirror, push --prune, \
            push ~+, branch -D, branch -M, branch -f, branch --force, worktree remove, \
            checkout --, checkout PATH, checkout * *, checkout -p, checkout --patch, \
            checkout --ours, checkout --theirs, checkout --pathspec-from-file, \
            checkout -f, checkout --force, switch -f, \
            switch --force, switch --discard-changes, restore *"),
        (RunsCode, "config * *, config -e, config --edit, config --unset-all, rebase -x, \
            rebase --exec, grep -O, grep --open-files-in-pager, --upload-pack, --receive-pack, \
            clone -u, clone -c, clone --config, --template"),
    ]).valued("-C -b -B").outputs("--output").subcommands("--no-pager -P --no-optional-locks"),
    Program::new("gh", &[
        (READS, "status|search, * list|view|status|diff|checks"),
        (EDITS, "pr checkout, repo clone, run|release download"),
        (DEPLOYS, "api, * create|edit|merge|close|reopen|comment|review|run|rerun|cancel|set|upload"),
        (DESTROYS, "* delete"),
    ]).valued("-R --repo").subcommands(""),
];

#[rustfmt::skip]
const BUILD: &[Program] = &[
    Program::new("cargo", &[
        (READS, "metadata|tree|search|info|version|pkgid|locate-project"),
        (EDITS, "fmt"),
        (BUILDS, "build|b|check|c|test|t|nextest|bench|clippy|doc|run|r|fix|clean|add|remove|update, \
            new|init|fetch|vendor|package|generate-lockfile"),
        (DEPLOYS, "publish|yank|owner|login|install|uninstall"),
    ]).valued("--color").subcommands("-v --verbose --locked --offline --frozen"),
    Program::new("rustup", &[(READS, "show|which, * list"), (DEPLOYS, "update|default|install, * add|install|remove")]).subcommands(""),
    Program::new("npm pnpm yarn bun", &[
        (READS, "ls|list|view|info|outdated|why|explain|audit|search"),
        (BUILDS, "$, install|i|ci|add|remove|rm|uninstall|update|up|upgrade|dedupe|prune|init|pack, \
            run|run-script|test|t|build|lint|start, audit fix"),
        (DEPLOYS, "publish|deprecate|dist-tag|owner|login|deploy, -g, --global, global, \
            run|run-script ~deploy, run|run-script ~publish, run|run-script ~release"),
        (DESTROYS, "unpublish"),
        (RunsCode, "exec|dlx|x, run ~."),
    ]).valued("--prefix --cwd --filter -C --workspace").subcommands("-s --silent -r -g"),
    Program::new("pip pip3 pipenv poetry uv", &[
        (READS, "list|show|freeze|check|tree, pip list|show|freeze"),
        (BUILDS, "install|uninstall|download|wheel|add|remove|sync|lock|update|build|venv|init, \
            pip install|uninstall|sync|compile, run pytest|ruff|mypy"),
        (DEPLOYS, "publish"),
    ]).subcommands("-v"),
    Program::new("python python3", &[(BUILDS, "-m pytest|unittest|mypy|ruff|venv|build, -m pip install|list|show"), (RunsCode, "-c")]),
    Program::new("go", &[
        (READS, "version|list|doc|env"),
        (EDITS, "fmt"),
        (BUILDS, "build|test|vet|run|get|mod|work|generate|clean"),
        (DEPLOYS, "install, env -w"),
        (RunsCode, "-exec, -toolexec"),
    ]).subcommands(""),
    Program::new("make gmake just ninja rake mvn mvnw gradle gradlew sbt bazel", &[
        (BUILDS, ALWAYS),
        (DEPLOYS, SHIPPING_TASK),
        (DEPLOYS, "~install"),
        (DESTROYS, "~destroy"),
        (RunsCode, "--eval, --command"),
    ]).valued("-C -f"),
    Program::new("cmake", &[(BUILDS, ALWAYS), (DEPLOYS, "--install"), (RunsCode, "-E $, -E *, -P")]).valued("-D"),
    Program::new("dotnet swift mix bundle composer", &[
        (BUILDS, "build|test|run|restore|compile|clean|format|install|update|add|require|deps.get"),
        (DEPLOYS, "publish|nuget|hex.publish"),
    ]).subcommands(""),
    Program::new("cc c++ gcc g++ clang clang++ rustc", &[(BUILDS, ALWAYS)]).outputs("-o"),
    Program::new("configure ctest javac jest mypy pytest rspec tox tsc vitest", &[(BUILDS, ALWAYS)]),
    Program::new("black clang-format eslint gofmt isort prettier ruff rustfmt shellcheck", &[(EDITS, ALWAYS)]),
];

#[rustfmt::skip]
const DEPLOY: &[Program] = &[
    Program::new("kubectl oc", &[
        (READS, "get|describe|logs|top|explain|version|diff|api-resources|cluster-info|events, \
            config view|current-context|get-contexts, rollout status|history, auth can-i"),
        (DEPLOYS, "apply|create|patch|edit|replace|scale|set|label|annotate|expose|run|exec|cp, \
            cordon|uncordon|taint|port-forward, rollout restart|undo|pause|resume, config use-context"),
        (DESTROYS, "delete|drain, apply --prune, replace --force"),
    ]).valued("-n --namespace --context").subcommands(""),
    Program::new("helm", &[
        (READS, "list|ls|status|get|history|show|search|lint|template|version"),
        (DEPLOYS, "install|upgrade|rollback|push"),
        (DESTROYS, "uninstall|delete"),
        (RunsCode, "--post-renderer"),
    ]).valued("-n --namespace --kube-context").subcommands(""),
    Program::new("terraform tofu terragrunt pulumi", &[
        (READS, "plan|preview|validate|show|output|version|graph, state|workspace list|show"),
        (EDITS, "fmt, plan -out"),
        (BUILDS, "init|get"),
        (DEPLOYS, "apply|up|import|refresh|taint|force-unlock, state mv|push"),
        (DESTROYS, "destroy, apply -destroy, state rm, workspace delete, stack rm"),
    ]).subcommands("-chdir"),
    Program::new("docker podman docker-compose", &[
        (READS, "ps|images|logs|inspect|info|version|stats|top|history, \
            container|image|volume|network|compose ls|ps|logs|inspect"),
        (BUILDS, "build|pull|tag, buildx|compose|image build|pull"),
        (DEPLOYS, "run|exec|create|start|stop|restart|push|login|cp|up|down, --push, \
            compose|container|image up|down|run|exec|start|stop|restart|push"),
        (DESTROYS, "rm|rmi|kill, * rm|prune|kill, down -v, down --volumes, compose down -v, \
            compose down --volumes"),
    ]).valued("-f --file --context --profile").subcommands(""),
    Program::new("apt apt-get apt-cache dnf yum apk brew snap gem conda", &[
        (READS, "list|search|show|info|policy"),
        (DEPLOYS, "install|add|update|upgrade|dist-upgrade|push"),
        (DESTROYS, "remove|purge|autoremove|uninstall|del"),
    ]).subcommands("-y -qq"),
    Program::new("systemctl", &[
        (READS, "status|show|cat|is-active|is-enabled|list-units"),
        (DEPLOYS, "start|stop|restart|reload|enable|disable|daemon-reload"),
        (DESTROYS, "reboot|poweroff|halt|kill"),
    ]).subcommands("--user --no-pager"),
    Program::new("aws gcloud gsutil az doctl fly flyctl heroku netlify vercel wrangler serverless", &[
        (DEPLOYS, ALWAYS),
        (DESTROYS, "~delete, ~destroy, ~terminate, rm|rb|remove, * rm|rb, --delete"),
    ]),
    Program::new(
        "ssh scp sftp ansible ansible-playbook twine crontab service mount umount useradd usermod \
         passwd iptables ufw",
        &[(DEPLOYS, ALWAYS)],
    ),
];
