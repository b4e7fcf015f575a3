cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(MedSegAttention)

# The project has no public address yet. The catalogue reads these as literal strings, so replace OWNER here and in
# Resources/MedSegAttention.json; docs/architecture.md lists the steps.
set(EXTENSION_HOMEPAGE "https://github.com/OWNER/SlicerMedSegAttention")
set(EXTENSION_CONTRIBUTORS "The MedSegAttention maintainers")
set(EXTENSION_DESCRIPTION "Outlines the liver, liver tumours and aorta on CT, and the prostate and back muscles on MRI, in seconds on a laptop, and measures them. For research only.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/OWNER/SlicerMedSegAttention/main/Resources/MedSegAttention.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/OWNER/SlicerMedSegAttention/main/Resources/Screenshots/segment.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(MedSegAttention)
add_subdirectory(MedSegTraining)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
