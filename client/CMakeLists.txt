leakd_library(client_text
  SOURCES advice.cpp alert_text.cpp evidence_text.cpp frame_text.cpp json.cpp phrases.cpp report_text.cpp short_name.cpp
          stack_text.cpp status_text.cpp
  LINKS leakd_common leakd_proto)

add_executable(leakctl
  arguments.cpp commands.cpp connection.cpp interrupts.cpp launch.cpp main.cpp private_daemon.cpp progress_line.cpp
  terminal.cpp)
target_link_libraries(leakctl PRIVATE leakd_client_text CLI11::CLI11)
