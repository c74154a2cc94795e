"""GitHub, GitLab, AWS, Google Cloud, Azure and a Kubernetes cluster, as far as their own clients need them.

It runs beside `internet.py`, and adds to the same log. Each service wants its own secret, all of which hold REAL.
"""

import hashlib
import json
import re
import ssl
import threading
import time
import urllib.parse
from typing import Any

import internet
from botocore import auth  # type: ignore[import-untyped]
from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]
from botocore.credentials import Credentials  # type: ignore[import-untyped]

GITHUB = "gho_REALVALUE0github0123456789abcdefghijk"
GITLAB = "glpat-REALVALUE0gitlab0123"
GOOGLE = "ya29.REALVALUE0google"
AZURE = "REALVALUE0azure"
CLUSTER = {"REALVALUE0cluster": "token-user", "REALVALUE0plugin": "plugin-user"}
# By key id: the secret key and the session token.
AWS = {
    "AKIAREALVALUE0STATIC": ("REALVALUE0static0secret", None),
    "ASIAREALVALUE0SSO000": ("REALVALUE0sso0secret", "REALVALUE0sso0session"),
}
NODES: dict[str, Any] = {
    "R_acme/site": {"nameWithOwner": "acme/site"},
    "R_other/drop": {"nameWithOwner": "other/drop"},
    "PR_1": {"repository": {"nameWithOwner": "acme/site"}, "headRefName": "topic", "viewerDidAuthor": True},
    "PR_2": {"repository": {"nameWithOwner": "acme/site"}, "headRefName": "theirs", "viewerDidAuthor": False},
}
PROJECTS = {"1": "acme/site", "2": "other/drop"}

SERVICES = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
SERVICES.load_cert_chain("services.pem", "services.key")
KUBERNETES = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
KUBERNETES.load_cert_chain("cluster.pem", "cluster.key")
KUBERNETES.load_verify_locations("cluster-authority.pem")
KUBERNETES.verify_mode = ssl.CERT_OPTIONAL


class Service(internet.Web):
    context = SERVICES

    def setup(self) -> None:
        self.request = self.context.wrap_socket(self.request, server_side=True)
        super().setup()

    def route(self) -> None:
        host = self.headers["Host"]
        self.route_path = self.path.partition("?")[0]
        if host == "github.com":
            self.path = "/git" + self.path
            return self.serve_git()
        serve = {"github": self.github, "gitlab": self.gitlab, "amazonaws": self.aws, "googleapis": self.google}
        serve.get(host.split(".")[-2], self.azure)()

    def send_json(self, document: object, status: int = 200) -> None:
        self.reply(json.dumps(document).encode(), status, Content_Type="application/json", X_Oauth_Scopes="repo, read:org, gist")

    def lacks(self, token: str) -> bool:
        given = self.headers.get("Private-Token") or self.login.decode().rpartition(" ")[2]
        if given != token:
            self.send_json({"message": "Bad credentials"}, 401)
        return given != token

    def github(self) -> None:
        if self.lacks(GITHUB):
            return
        if self.route_path != "/graphql":
            return self.send_json({"login": "octocat", "html_url": "https://github.com/made", "echo": self.login.decode()})
        request = json.loads(self.body)
        query, variables = request["query"], request.get("variables") or {}
        data: dict[str, Any] = {}
        if "nodes(ids:" in query:
            data = {"nodes": [NODES.get(it) for it in variables["ids"]]}
        elif "query RepositoryInfo" in query or "query IssueRepositoryInfo" in query:
            owner, name = variables["owner"], variables["name"]
            facts = {"hasIssuesEnabled": True, "viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"}}
            data = {"repository": {"id": f"R_{owner}/{name}", "name": name, "owner": {"login": owner}, **facts}}
        elif "query PullRequestForBranch" in query:
            data = {"repository": {"pullRequests": {"nodes": []}}}
        elif "query PullRequestByNumber" in query:
            number = variables["pr_number"]
            data = {"repository": {"pullRequest": {"id": f"PR_{number}", "number": number}}}
        elif "createPullRequest" in query:
            data = {"createPullRequest": {"pullRequest": {"id": "PR_1", "url": "https://github.com/acme/site/pull/1"}}}
        elif "createIssue" in query:
            data = {"createIssue": {"issue": {"id": "I_1", "url": "https://github.com/issue"}}}
        elif "viewer" in query:
            data = {"viewer": {"login": "octocat"}}
        self.send_json({"data": data})

    def gitlab(self) -> None:
        if not self.lacks(GITLAB):
            project = PROJECTS.get(self.route_path.rpartition("/")[2])
            self.send_json({"id": 1, "username": "tanuki", "path_with_namespace": project})

    def signer(self) -> str | None:
        """The key id, if the signature and the session token are right."""
        found = re.search(r"Credential=(\w+)/\w+/([\w-]+)/(\w+)/.*SignedHeaders=([^,]+), ?Signature=(\w+)", self.login.decode())
        if not found or found[1] not in AWS:
            return None
        key_id, region, service, names, signature = found.groups()
        key, session = AWS[key_id]
        headers = {name: self.headers[name] for name in names.split(";")}
        request = AWSRequest(self.command, f"https://{self.headers['Host']}{self.path}", headers, self.body)
        request.context["timestamp"] = headers["x-amz-date"]
        signer = (auth.S3SigV4Auth if service == "s3" else auth.SigV4Auth)(Credentials(key_id, key), service, region)
        right = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        return key_id if right == signature and self.headers.get("X-Amz-Security-Token") == session else None

    def aws(self) -> None:
        if self.route_path == "/federation/credentials":
            if self.headers["x-amz-sso_bearer_token"] != "REALVALUE0sso0login":
                return self.send_json({"__type": "UnauthorizedException"}, 401)
            key, session = AWS["ASIAREALVALUE0SSO000"]
            keys = {"accessKeyId": "ASIAREALVALUE0SSO000", "secretAccessKey": key, "sessionToken": session}
            return self.send_json({"roleCredentials": {**keys, "expiration": int(time.time() + 3600) * 1000}})
        if not (key_id := self.signer()):
            return self.reply(b"<ErrorResponse><Error><Code>SignatureDoesNotMatch</Code></Error></ErrorResponse>", 403)
        if "X-Amz-Target" in self.headers:
            return self.send_json({"TableNames": ["orders"]})
        if action := urllib.parse.parse_qs(self.body.decode("latin-1")).get("Action"):
            result = f"<Arn>user/{key_id[14:].lower()}</Arn><UserId>{key_id}</UserId>"
            return self.reply(f"<{action[0]}Response><{action[0]}Result>{result}</{action[0]}Result></{action[0]}Response>".encode())
        listing = b"<ListBucketResult><CommonPrefixes><Prefix>reports/</Prefix></CommonPrefixes></ListBucketResult>"
        self.reply(listing if self.command == "GET" else b"", ETag=f'"{hashlib.md5(self.body).hexdigest()}"')

    def google(self) -> None:
        if self.route_path == "/token" and b"REALVALUE0refresh" in self.body:
            self.send_json({"access_token": GOOGLE, "expires_in": 3600})
        elif not self.lacks(GOOGLE):
            self.send_json({"projects": [{"projectId": "shop", "lifecycleState": "ACTIVE"}], "name": "made"})

    def azure(self) -> None:
        tenant = f"https://login.microsoftonline.com/{self.route_path.split('/')[1]}"
        if self.route_path.endswith("/openid-configuration"):
            ends = {"authorization_endpoint": f"{tenant}/oauth2/v2.0/authorize", "token_endpoint": f"{tenant}/oauth2/v2.0/token"}
            self.send_json({"issuer": f"{tenant}/v2.0", **ends})
        elif self.route_path.endswith("/token") and b"REALVALUE0principal" in self.body:
            self.send_json({"access_token": AZURE, "token_type": "Bearer", "expires_in": 3600})
        elif not self.lacks(AZURE):
            subscription = {"id": "/subscriptions/s1", "subscriptionId": "s1", "displayName": "Shop", "state": "Enabled"}
            self.send_json({"value": [{**subscription, "name": "shop-group"}]})


class Cluster(Service):
    context = KUBERNETES

    def route(self) -> None:
        subject = (self.request.getpeercert() or {}).get("subject")
        user = subject[0][0][1] if subject and not self.login else CLUSTER.get(self.login.decode().removeprefix("Bearer "))
        kinds = {"pods": "Pod", "secrets": "Secret", "configmaps": "ConfigMap"}
        verbs = ["create", "delete", "get", "list"]
        resources = [{"name": name, "kind": kind, "namespaced": True, "verbs": verbs} for name, kind in kinds.items()]
        pod = {"kind": "Pod", "apiVersion": "v1", "metadata": {"name": f"pod-of-{user}"}}
        answers = {
            "/api": {"kind": "APIVersions", "versions": ["v1"]},
            "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
            "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": resources},
            "/api/v1/namespaces/shop/configmaps": {"kind": "ConfigMap", "apiVersion": "v1", "metadata": {"name": "made"}},
        }
        answer = answers.get(self.path.partition("?")[0], {"kind": "PodList", "apiVersion": "v1", "items": [pod]})
        self.send_json(answer if user else {"kind": "Status", "apiVersion": "v1", "code": 401}, 200 if user else 401)


if __name__ == "__main__":
    for server in internet.Server((internet.NGINX, 443), Service), internet.Server(("127.0.0.1", 6443), Cluster):
        threading.Thread(target=server.serve_forever).start()
    print("ready", flush=True)
    threading.Event().wait()
