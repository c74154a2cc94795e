//! The requests that are not what their method says. The first row that fits counts.

use pinfold_policy::Tier::{Active, Dangerous, Passive, Privileged};

use super::Row;

const READS: &str = "reads";
const ASKS_A_MODEL: &str = "asks a model";
const READS_SECRETS: &str = "reads stored secrets, which the run would then see";
const GIVES_CREDENTIAL: &str = "gives the run a real credential";
const CHANGES_ACCESS: &str = "changes who has access";
const DELETES: &str = "deletes";
const MAKES_GIST: &str = "makes or changes a gist";
const MAKES_SNIPPET: &str = "makes or changes a snippet";
const MAKES_REPOSITORY: &str = "makes a new repository";
const MERGES: &str = "merges into a shared branch";
const MOVES_REFS: &str = "changes a branch or a tag without a push";
const RELEASES: &str = "publishes a release";
const CHANGES_SETTINGS: &str = "changes the repository's settings or secrets";

/// GitHub, outside any repository.
#[rustfmt::skip]
pub(super) const GITHUB: &[Row] = &[
    (Passive, READS, &["POST /markdown/**"]),
    (Dangerous, MAKES_GIST, &["WRITE /gists/**"]),
    (Dangerous, MAKES_REPOSITORY, &["POST /user/repos", "POST /orgs/*/repos"]),
    (Privileged, "marks your notifications", &["WRITE /notifications/**"]),
];

/// GitHub, below `/repos/OWNER/NAME`.
#[rustfmt::skip]
pub(super) const GITHUB_REPOSITORY: &[Row] = &[
    (Passive, READS, &["POST /releases/generate-notes"]),
    (Dangerous, MAKES_REPOSITORY, &["POST /forks", "POST /generate"]),
    (Dangerous, MERGES, &["WRITE /pulls/*/merge*", "POST /merges", "POST /merge-upstream"]),
    (Dangerous, MOVES_REFS, &["WRITE /git/refs/**", "WRITE /contents/**"]),
    (Dangerous, RELEASES, &["WRITE /releases/**"]),
    (Privileged, "changes a pull request or an issue", &[
        "WRITE /pulls/**", "WRITE /issues/**", "WRITE /labels/**", "WRITE /milestones/**", "WRITE /comments/**",
        "WRITE /commits/*/comments",
    ]),
    (Privileged, "starts or stops a workflow", &["POST /actions/runs/*/*", "POST /actions/jobs/*/rerun", "POST /**/dispatches"]),
    (Privileged, "adds objects or a status", &["POST /git/*", "POST /statuses/*", "WRITE /check-runs/**"]),
    (Dangerous, CHANGES_SETTINGS, &["WRITE **"]),
];

/// The mutations of GitHub's and GitLab's GraphQL APIs. An active one is that only for the run's own pull request.
#[rustfmt::skip]
pub(super) const MUTATIONS: &[Row] = &[
    (Dangerous, MAKES_REPOSITORY, &["createRepository", "cloneTemplateRepository"]),
    (Dangerous, MAKES_SNIPPET, &["createSnippet", "updateSnippet"]),
    (Dangerous, MERGES, &["mergePullRequest", "mergeBranch", "enablePullRequestAutoMerge", "enqueuePullRequest"]),
    (Dangerous, MOVES_REFS, &["createRef", "updateRef*", "createCommitOnBranch", "updatePullRequestBranch"]),
    (Dangerous, DELETES, &["delete*", "transfer*"]),
    (Dangerous, CHANGES_SETTINGS, &["*Repository*", "*Protection*", "*Environment*", "*Deployment*", "*Team*"]),
    (Active, "works on the run's pull request", &[
        "createPullRequest", "updatePullRequest", "markPullRequestReadyForReview", "convertPullRequestToDraft",
        "requestReviews*", "addComment", "*Labelable", "*Assignable",
    ]),
];

/// GitLab, outside any project.
#[rustfmt::skip]
pub(super) const GITLAB: &[Row] = &[
    (Passive, READS, &["POST /markdown", "POST /**/-/npm/v1/security/**"]),
    (Dangerous, MAKES_SNIPPET, &["WRITE /snippets/**"]),
    (Dangerous, MAKES_REPOSITORY, &["POST /projects", "POST /projects/user/*"]),
];

/// GitLab, below `/projects/ID`.
#[rustfmt::skip]
pub(super) const GITLAB_PROJECT: &[Row] = &[
    (Passive, READS, &["POST /ci/lint", "POST /packages/npm/-/npm/v1/security/**"]),
    (Privileged, READS_SECRETS, &["GET /variables*/**"]),
    (Dangerous, MAKES_SNIPPET, &["WRITE /snippets/**"]),
    (Dangerous, MAKES_REPOSITORY, &["POST /fork"]),
    (Dangerous, MERGES, &["WRITE /merge_requests/*/merge*", "WRITE /merge_trains/**"]),
    (Dangerous, MOVES_REFS, &["WRITE /repository/**", "WRITE /merge_requests/*/rebase*"]),
    (Dangerous, RELEASES, &["WRITE /releases/**", "WRITE /packages/**"]),
    (Dangerous, "copies an issue to another project", &["WRITE /issues/*/move*", "WRITE /issues/*/clone*"]),
    (Privileged, "changes a merge request or an issue", &[
        "WRITE /merge_requests/**", "WRITE /issues/**", "WRITE /labels/**", "WRITE /milestones/**",
    ]),
    (Privileged, "starts or stops a pipeline", &["POST /pipeline", "POST /pipelines/**", "POST /jobs/**"]),
    (Dangerous, CHANGES_SETTINGS, &["WRITE **"]),
];

/// AWS, by the operation's name.
#[rustfmt::skip]
pub(super) const AWS_OPERATIONS: &[Row] = &[
    (Passive, READS, &["GetAccountPasswordPolicy", "GetCredentialReport"]),
    (Dangerous, GIVES_CREDENTIAL, &[
        "AssumeRo*", "Get*Token", "Get*Credential*", "Get*Password*", "Get*AccessDetails", "CreateAccessKey",
    ]),
    (Privileged, READS_SECRETS, &["*GetSecretValue", "GetParameter*", "Decrypt"]),
    (Passive, READS, &[
        "Get*", "List*", "Describe*", "BatchGet*", "BatchDescribe*", "TransactGetItems", "Query", "Scan", "Search*",
        "Lookup*", "Filter*", "Select*", "Validate*", "Estimate*", "Simulate*", "StartQuery", "StartLiveTail",
    ]),
    (Dangerous, DELETES, &["*Delete*", "*Deletion", "Terminate*", "Purge*", "Deregister*", "Remove*", "Revoke*"]),
    (Dangerous, CHANGES_ACCESS, &["*Policy", "*Permission*", "Authorize*"]),
];

/// AWS, for the services that name no operation.
#[rustfmt::skip]
pub(super) const AWS_PATHS: &[Row] = &[
    (Active, ASKS_A_MODEL, &["POST /model/**/invoke*", "POST /model/**/converse*"]),
    (Dangerous, GIVES_CREDENTIAL, &["POST /v1/authorization-token"]),
];

#[rustfmt::skip]
pub(super) const GOOGLE: &[Row] = &[
    (Privileged, READS_SECRETS, &["ANY **:access", "POST **:decrypt"]),
    (Dangerous, GIVES_CREDENTIAL, &[
        "POST **:generate*Token", "POST **:signBlob", "POST **:signJwt", "POST **/serviceAccounts/*/keys", "POST **/hmacKeys",
    ]),
    (Dangerous, CHANGES_ACCESS, &["POST **setIamPolicy", "PUT **/iam"]),
    (Dangerous, DELETES, &["POST **:*delete*", "POST **:destroy", "POST **:purge"]),
    (Passive, READS, &[
        "POST **:get*", "POST **:list*", "POST **:search*", "POST **:batchGet*", "POST **:lookup", "POST **:run*Query",
        "POST **:testIamPermissions",
    ]),
    (Active, ASKS_A_MODEL, &["POST **:*generateContent", "POST **:*predict", "POST **:countTokens", "POST **:embedContent"]),
];

#[rustfmt::skip]
pub(super) const AZURE: &[Row] = &[
    (Dangerous, GIVES_CREDENTIAL, &[
        "POST **/*Key", "POST **/*Keys", "POST **/list*Secret*", "POST **/*Credential*", "POST **/list*Sas*",
        "POST **/listConnectionStrings", "POST **/config/*/list", "POST **/publishxml",
    ]),
    (Dangerous, CHANGES_ACCESS, &["WRITE **/providers/Microsoft.Authorization/**"]),
    (Dangerous, "sends several requests in one", &["POST /batch"]),
    (Passive, READS, &["POST /providers/Microsoft.ResourceGraph/resources", "POST **/checkNameAvailability"]),
];

#[rustfmt::skip]
pub(super) const KUBERNETES: &[Row] = &[
    (Privileged, "reaches into a pod, a service or a node", &[
        "ANY **/pods/*/exec", "ANY **/pods/*/attach", "ANY **/pods/*/portforward", "ANY **/pods/*/proxy/**",
        "ANY **/services/*/proxy/**", "ANY **/nodes/*/proxy/**",
    ]),
    (Privileged, "changes stored secrets", &["WRITE **/api/v1/**/secrets/**"]),
    (Privileged, READS_SECRETS, &["ANY **/api/v1/**/secrets/**"]),
    (Dangerous, GIVES_CREDENTIAL, &["POST **/serviceaccounts/*/token", "WRITE **/certificatesigningrequests/**"]),
    (Dangerous, CHANGES_ACCESS, &["WRITE **/apis/rbac.authorization.k8s.io/**"]),
    (Dangerous, DELETES, &["POST **/pods/*/eviction"]),
    (Passive, READS, &["POST **/apis/authorization.k8s.io/*/self*", "POST **/apis/authentication.k8s.io/*/self*"]),
];
