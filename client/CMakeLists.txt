leakd_library(client_text
  SOURCES text/advice.cpp text/alert_text.cpp text/cells.cpp text/checks_text.cpp text/evidence_text.cpp
          text/frame_text.cpp text/history_text.cpp text/json.cpp text/phrases.cpp text/profile_text.cpp
          text/report_text.cpp text/sampling_text.cpp text/short_name.cpp text/spans.cpp text/stack_text.cpp
          text/status_text.cpp text/table.cpp
  LINKS leakd_common leakd_proto)

leakd_library(client_formats SOURCES formats/page.cpp formats/stack_formats.cpp LINKS leakd_client_text)
# Debian's ccache does not notice a change to what #embed reads.
set_target_properties(leakd_client_formats PROPERTIES CXX_COMPILER_LAUNCHER "")

leakd_library(client_top
  SOURCES top/job_table.cpp top/screen.cpp top/session.cpp top/session_drawing.cpp
  LINKS leakd_client_text PkgConfig::ncurses)
# curses.h defines macros such as OK.
set_source_files_properties(top/screen.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

leakd_library(client_arguments
  SOURCES base/answer.cpp base/terminal.cpp options/arguments.cpp options/manual.cpp options/option_values.cpp
  LINKS leakd_common leakd_proto CLI11::CLI11)
leakd_runs_once(leakd_client_arguments)

add_executable(leakctl
  base/connection.cpp base/interrupts.cpp commands.cpp doctor.cpp launch.cpp main.cpp presentation.cpp
  private_daemon.cpp preload.cpp progress_line.cpp supervisor.cpp top/top.cpp)
leakd_target(leakctl leakd_client_arguments leakd_client_formats leakd_client_top)

# The man pages and completions come from the programs themselves, and lie in build/share as they would in /usr/share.
add_custom_target(manuals ALL)
function(leakd_manual path program)
  set(file ${PROJECT_BINARY_DIR}/share/${path})
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${file} COMMAND ${ARGN} > ${file} DEPENDS ${program} VERBATIM)
  target_sources(manuals PRIVATE ${file})
endfunction()
leakd_manual(man/man1/leakctl.1 leakctl leakctl generate man)
leakd_manual(bash-completion/completions/leakctl leakctl leakctl generate bash)
leakd_manual(zsh/vendor-completions/_leakctl leakctl leakctl generate zsh)
set(sections ${CMAKE_CURRENT_SOURCE_DIR}/options/leakd.h2m)
leakd_manual(man/man8/leakd.8 "leakd;${sections}"
  ${HELP2MAN} --no-info --section=8 --version-string=${PROJECT_VERSION} --include=${sections} $<TARGET_FILE:leakd>)
