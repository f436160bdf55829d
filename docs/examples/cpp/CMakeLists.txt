cmake_minimum_required(VERSION 3.25)
project(AttileExample LANGUAGES CXX)

find_package(Attile 0.1 REQUIRED)

add_executable(softmax softmax.cpp)
target_link_libraries(softmax PRIVATE Attile::attile)
