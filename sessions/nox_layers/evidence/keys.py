"""The forms of well-known keys. Cassettes use them too, so this needs only the standard library."""

#: Each by a lower-case word that the text must have. Its group is the part that is secret.
KEY_SHAPES = {
    "sk-": r"sk-(?<![A-Za-ln-z0-9_-]sk-)(?=(?:ant|proj|or)-|[\w-]*\d)([\w-]{20,})",
    "_live_": r"[sr]k_live_(\w{16,})",
    "k_test_": r"[sr]k_test_(\w{16,})",
    "gh": r"gh[pousr]_([A-Za-z0-9]{30,})",
    "github_pat_": r"github_pat_(\w{30,})",
    "akia": r"AKIA([A-Z0-9]{16})\b",
    "asia": r"ASIA([A-Z0-9]{16})\b",
    "aiza": r"AIza([\w-]{35})",
    "xox": r"xox[abprs]-([\w-]{16,})",
    ".eyj": r"eyJ(?<![\w-]eyJ)[\w-]{10,}\.(eyJ[\w-]{10,}\.[\w-]{16,})",
    "private key-----": r"-----BEGIN [A-Z ]*PRIVATE KEY-----((?s:.){16,8000}?)-----END(?: [A-Z ]*-----)?",
}
