import pytest

from pleura.extras import install_advice


@pytest.mark.parametrize(
    ("origin", "ending"),
    [
        (
            {"url": "https://git.example/p.git", "vcs_info": {"vcs": "git", "commit_id": "ab12"}},
            'pip install "pleura[serve] @ git+https://git.example/p.git@ab12"',
        ),
        (
            {"url": "https://lab.example/p.whl", "archive_info": {}},
            'pip install "pleura[serve] @ https://lab.example/p.whl"',
        ),
        ({"url": "file:///since/deleted.whl", "archive_info": {}}, 'pip install ".[serve]"'),
        (
            {"url": "file:///", "vcs_info": {"vcs": "git", "commit_id": "ab12"}},
            'pip install "pleura[serve] @ git+file://localhost/@ab12"',
        ),
        ({}, 'pip install ".[serve]"'),
    ],
)
def test_the_install_line_names_where_pleura_came_from(origin, ending):
    assert install_advice("serve", origin).endswith(ending)


def test_an_install_from_a_folder_names_the_folder(tmp_path):
    (folder := tmp_path / "my clone").mkdir()
    advice = install_advice("deep", {"url": folder.as_uri(), "dir_info": {}})
    assert advice.startswith(f"In {folder}, run:") and advice.endswith('pip install ".[deep]"')
