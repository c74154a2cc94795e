"""`aws.py call` makes AWS requests to ok.test. `aws.py verify KEY` checks the signatures of requests on stdin."""

import json
import os
import re
import sys
import urllib.parse
import urllib.request

import botocore.session
from botocore import auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials


def client(service):
    keys = [os.environ[name] for name in ("KEY_ID", "KEY", "SESSION")]
    config = Config(signature_version="s3v4" if service == "s3" else "v4", s3={"addressing_style": "path"})
    session = botocore.session.get_session()
    session.set_credentials(*keys)
    return session.create_client(service, "eu-west-1", endpoint_url="https://ok.test", config=config)


def call():
    s3 = client("s3")
    s3.put_object(Bucket="empty", Key="a b/c+d//é", Body=b"contents")
    s3.get_object(Bucket="empty", Key="x", VersionId="1 2", PartNumber=1)["Body"].read()
    urllib.request.urlopen(s3.generate_presigned_url("get_object", {"Bucket": "empty", "Key": "a b"}))
    client("lambda").invoke(FunctionName="arn:aws:lambda:eu-west-1:1:function:f", Payload=b"{}")


def verify(key):
    requests = json.load(sys.stdin)
    for seen in requests:
        signed = seen["headers"].get("authorization") or urllib.parse.unquote(seen["path"])
        credential, names, signature = (
            re.search(f"{field}=([^,&]+)", signed)[1] for field in ("Credential", "SignedHeaders", "Signature")
        )
        key_id, _, region, service, _ = credential.split("/")
        url = "https://ok.test" + re.sub("&X-Amz-Signature=[^&]+", "", seen["path"])
        headers = {name: seen["headers"][name] for name in names.split(";")}
        request = AWSRequest(seen["method"], url, headers, seen["body"].encode("latin-1"))
        request.context["timestamp"] = headers.get("x-amz-date") or re.search("X-Amz-Date=([^&]+)", url)[1]
        kind = auth.SigV4Auth if service != "s3" else auth.S3SigV4QueryAuth if "X-Amz-Date" in url else auth.S3SigV4Auth
        signer = kind(Credentials(key_id, key), service, region)
        assert signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request) == signature, seen
    print(len(requests), "signed by", key_id)


if sys.argv[1] == "call":
    call()
else:
    verify(sys.argv[2])
