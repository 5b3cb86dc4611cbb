find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(hwy 1.0 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
