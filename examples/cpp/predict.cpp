// Answer one 8-bit image with an exported file and OpenVINO: predict MODEL.onnx IMAGE.ppm

#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>

#include <openvino/runtime/core.hpp>

// Stands in for your camera or decoder: upright RGB, row by row. It takes no comments in the file.
ov::Tensor read_ppm(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::string format;
    size_t width = 0, height = 0, white = 0;
    file >> format >> width >> height >> white;
    if (!file.ignore() || format != "P6" || white != 255 || width == 0 || height == 0)
        throw std::runtime_error(path + " is not a binary PPM of 8 bits.");
    ov::Tensor image(ov::element::u8, {1, height, width, 3});
    if (!file.read(static_cast<char*>(image.data()), image.get_byte_size()))
        throw std::runtime_error(path + " is cut short.");
    return image;
}

int main(int argc, char** argv) try {
    if (argc != 3) throw std::runtime_error("Usage: predict MODEL.onnx IMAGE.ppm");
    ov::Core core;
    const auto model = core.read_model(argv[1]);
    // Without this hint, OpenVINO computes in 16 bits where it can, and close calls flip.
    const auto float32 = ov::hint::inference_precision(ov::element::f32);
    auto request = core.compile_model(model, "CPU", float32).create_infer_request();
    request.set_tensor("image", read_ppm(argv[2]));
    request.infer();

    std::cout << "classes " << model->get_rt_info<std::string>("framework", "classes") << "\nscores";
    auto scores = request.get_tensor("scores");
    for (size_t index = 0; index < scores.get_size(); ++index)
        std::cout << ' ' << scores.data<float>()[index];
    std::cout << "\nrejected " << *request.get_tensor("rejected").data<bool>() << '\n';

    // Only some models have these two.
    const char* decisions[] = {"pass", "fail", "review"};
    for (const auto& output : model->outputs()) {
        const auto& names = output.get_names();
        if (names.count("decision"))
            std::cout << "decision " << decisions[*request.get_tensor("decision").data<int64_t>()] << '\n';
        if (names.count("unusualness"))
            std::cout << "unusualness " << *request.get_tensor("unusualness").data<float>() << '\n';
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
