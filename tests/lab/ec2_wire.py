"""AWS's Query protocol from the server's side, by botocore's service models and its signer."""

import functools
import re
import sys
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from lab.cluster import ROOT

VENV = ROOT / "build/cloud"
PACKAGES = VENV / f"lib/python3.{sys.version_info.minor}/site-packages"
sys.path.append(str(PACKAGES))


class AwsError(Exception):
    def __init__(self, code, message="It was told to fail.", status=400):
        super().__init__(code, message, status)
        self.code, self.message, self.status = code, message, status

    def xml(self, service):
        error = f"<Error><Code>{self.code}</Code><Message>{escape(self.message)}</Message></Error>"
        if service == "sts":
            return f"<ErrorResponse>{error}</ErrorResponse>"
        return f"<Response><Errors>{error}</Errors><RequestID>1</RequestID></Response>"


def why_no_botocore():
    if not (PACKAGES / "botocore").exists():
        return "needs botocore and moto, which scripts/test installs"
    return None


@functools.cache
def _model(service):
    import botocore.session

    return botocore.session.get_session().get_service_model(service)


def signer_of(headers):
    """The key's id, the region and the service that a request says it is signed for."""
    found = re.search(r"Credential=([^/]*)/\d+/([^/]*)/([^/]*)/", headers.get("Authorization", ""))
    return found.groups() if found else (None, None, None)


def is_signed_with(secret, url, headers, body):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    key, region, service = signer_of(headers)
    # It signs all that it is given, and AWS insists on these.
    listed = re.search(r"SignedHeaders=([^,]*)", headers["Authorization"])[1].split(";")
    names = {"host", *listed, *(n.lower() for n in headers if n.lower().startswith("x-amz-"))}
    request = AWSRequest("POST", url, {name: headers[name] for name in names}, body)
    request.context["timestamp"] = headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials(key, secret), service, region)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return headers["Authorization"].endswith(f"Signature={signer.signature(text, request)}")


def _read(form, shape, name):
    if name and not any(key == name or key.startswith(f"{name}.") for key in form):
        return None
    if shape.type_name == "structure":
        values = {}
        for member, inner in shape.members.items():
            label = inner.serialization.get("queryName", inner.serialization.get("name", member))
            path = f"{name}.{label[0].upper()}{label[1:]}".removeprefix(".")
            if (value := _read(form, inner, path)) is not None:
                values[member] = value
        return values
    if shape.type_name == "list":
        items = []
        while (item := _read(form, shape.member, f"{name}.{len(items) + 1}")) is not None:
            items.append(item)
        return items
    # EC2 has more instance types than any model knows.
    if getattr(shape, "enum", None) and shape.name != "InstanceType":
        assert form[name] in shape.enum, f"{name} cannot be {form[name]}"
    convert = {"integer": int, "long": int, "double": float, "boolean": "true".__eq__}
    return convert.get(shape.type_name, str)(form[name])


def parse_request(body):
    """The service, the action and its parameters. botocore must write the same form from them."""
    from botocore.serialize import create_serializer

    pairs = parse_qsl(body.decode(), keep_blank_values=True, strict_parsing=True)
    form = dict(pairs)
    assert len(form) == len(pairs), "a parameter is repeated"
    service = "sts" if form["Action"].startswith("AssumeRole") else "ec2"
    operation = _model(service).operation_model(form["Action"])
    params = _read(form, operation.input_shape, "")
    serializer = create_serializer(operation.metadata["protocol"], include_validation=True)
    theirs = serializer.serialize_to_request(params, operation)["body"]
    written = {k: f"{v:g}" if isinstance(v, float) else str(v) for k, v in theirs.items()}
    assert written == form, f"botocore differs in {set(written.items()) ^ set(form.items())}"
    return service, form["Action"], params


def _write(value, shape):
    def element(name, inner, inner_shape):
        tag = inner_shape.serialization.get("name", name)
        return f"<{tag}>{_write(inner, inner_shape)}</{tag}>"

    if shape.type_name == "structure":
        given = ((name, inner) for name, inner in value.items() if inner is not None)
        return "".join(element(name, inner, shape.members[name]) for name, inner in given)
    if shape.type_name == "list":
        return "".join(element("item", item, shape.member) for item in value)
    return str(value).lower() if isinstance(value, bool) else escape(str(value))


def format_reply(service, action, result):
    """`result` is as botocore would return it."""
    text = _write(result, _model(service).operation_model(action).output_shape)
    if service == "sts":
        text = f"<{action}Result>{text}</{action}Result>"
    root = f"{action}Response"
    return f'<?xml version="1.0"?>\n<{root} xmlns="urn:fake">{text}</{root}>'
