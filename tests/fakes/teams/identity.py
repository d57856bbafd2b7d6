"""Entra's token endpoint, and the keys and JWTs of the Bot Framework."""

from functools import cache
from time import time
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from tests.fakes.platform import respond

APP_ID = "608cacfd-1cea-40c9-b678-4b93e69bb72b"
APP_SECRET = "the~client.secret-of-the-fake"
TENANT_ID = "b28fdbfd-2b78-4f93-b0f8-8881793f0f8f"
ISSUER = "https://api.botframework.com"


@cache
def private_key(name):
    return rsa.generate_private_key(65537, 2048)


class Identity:
    def __init__(self):
        self.published = {"first": ["skype", "msteams"]}
        """What each key is endorsed for."""
        self.issued = []
        self.valid = set()
        self.revoked = False

    def signed(self, service_url, *, key="first", kid=None, **changes):
        """The JWT of a delivery. A claim of None is left out."""
        now = int(time())
        claims = {"serviceurl": service_url, "nbf": now, "exp": now + 3600}
        claims |= {"iss": ISSUER, "aud": APP_ID, **changes}
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(claims, private_key(key), "RS256", {"kid": kid or key})

    def keys(self):
        return respond({"keys": [_jwk(*each) for each in self.published.items()]})

    def token(self, tenant, form):
        if tenant != TENANT_ID:
            return _refusal("invalid_request", f"AADSTS90002: Tenant '{tenant}' not found.")
        if form.get("grant_type") != "client_credentials":
            return _refusal("unsupported_grant_type", "AADSTS70003: Unsupported grant type.")
        if form.get("client_id") != APP_ID:
            return _refusal("unauthorized_client", "AADSTS700016: Application not found.")
        if self.revoked or form.get("client_secret") != APP_SECRET:
            return _refusal("invalid_client", "AADSTS7000215: Invalid client secret.", 401)
        if form.get("scope") != f"{ISSUER}/.default":
            return _refusal("invalid_scope", "AADSTS70011: The scope is not valid.")
        claims = {"aud": ISSUER, "appid": APP_ID, "exp": int(time()) + 3599, "uti": uuid4().hex}
        self.issued.append(token := jwt.encode(claims, uuid4().hex, "HS256"))
        self.valid.add(token)
        return respond({"token_type": "Bearer", "expires_in": 3599, "access_token": token})

    def admits(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return token in self.valid and not self.revoked


def _jwk(name, endorsements):
    public = RSAAlgorithm.to_jwk(private_key(name).public_key(), as_dict=True)
    numbers = {part: public[part] for part in ("kty", "n", "e")}
    return {**numbers, "use": "sig", "kid": name, "x5t": name, "endorsements": endorsements}


def _refusal(error, description, status=400):
    return respond({"error": error, "error_description": description}, status)
