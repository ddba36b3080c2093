path: slalom
