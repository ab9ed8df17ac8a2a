foreach(part IN ITEMS target config watch census stacks python ledger diagnose trace engine serve)
  add_subdirectory(${part})
endforeach()
