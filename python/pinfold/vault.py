"""The vault."""

from collections.abc import Mapping, Sequence

from . import _native


class BlindVault:
    """The vault of `pinfold secret`. Its key comes from the keyring, $PINFOLD_PASSPHRASE_FILE or a prompt."""

    def store(self, name: str, value: str, hosts: Sequence[str] = ()) -> str | None:
        """Stores a secret, which a sandbox can send only to `hosts`.

        With none, it keeps the hosts that it had, or takes those of a well-known key.
        Returns the recovery code if this made the vault. It is given only once.
        """
        return _native.store(name, value, [hosts] if isinstance(hosts, str) else list(hosts))

    def inject(self, name: str, headers: Mapping[str, str], url: str | None = None) -> dict[str, str]:
        """The headers with the real value for `$CREDENTIAL`: for an HTTP client, never for the model.

        Give the `url` that they will be sent to: a secret that is bound to hosts is then refused for any other.
        """
        return dict(zip(headers, _native.inject(name, url, list(headers.values())), strict=True))

    def placeholder(self, name: str) -> str:
        """What a model can be shown. `inject` replaces it, and so does a sandbox that is lent the secret."""
        return f"[CREDENTIAL:{name}]"
