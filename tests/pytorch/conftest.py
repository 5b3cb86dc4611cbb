def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="every size of each family of networks")
    parser.addoption("--models", help="a folder with a folder for each published model")
