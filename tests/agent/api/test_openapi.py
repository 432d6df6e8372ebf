import subprocess
import sys

import pytest


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_only_documented_answers(admin, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{admin.base_url}/openapi.json"),
        *("--header", f"Authorization: {admin.headers['Authorization']}", "--checks", checks),
        *("--phases", "fuzzing", "--max-examples", "5", "--seed", "1", "--request-timeout", "120"),
        *(
            "--exclude-path",
            "/v1/events",
            "--exclude-operation-id",
            "revoke_token",
            "--exclude-operation-id",
            "offer",
            "--suppress-health-check",
            "all",
        ),
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr
