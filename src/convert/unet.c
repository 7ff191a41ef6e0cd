/* Writing a GD-VDM network: the trained weights and their moving average. */
#include "convert/conversion.h"
#include "formats/json.h"
#include "formats/torch_file.h"
#include "models/settings.h"
#include "models/vdm/vdm.h"

/* It starts as {0}. */
typedef struct Unet {
    Model *model;
    NetworkOptions trained, average;
    int64_t steps;
} Unet;

static void read_steps(JsonFile *file, void *steps) {
    *(int64_t *)steps = json_file_int(file, "step", 0, 0, INT64_MAX);
}

static bool unet_open(Unet *unet, const Conversion *c, Error *err) {
    ModelOptions options = {.folder = c->unet_family,
                            .weights = c->in,
                            .unet = {.timesteps = c->config->diffusion_steps, .unaveraged = true}};
    unet->model = model_open(&options, NULL, err);
    if (!unet->model || !vdm_open_weights(unet->model, &unet->trained, err)) return false;
    unet->model->options.unet.unaveraged = false;
    double steps = 0;
    if (torch_file_number(unet->trained.weights, "step", &steps) && steps > 0 && steps < 0x1p53)
        unet->steps = (int64_t)steps;
    return vdm_open_weights(unet->model, &unet->average, err) &&
           settings_read_if_present(c->in, "state.json", read_steps, &unet->steps, err);
}

static void unet_close(Unet *unet) {
    tensor_file_free(unet->trained.weights);
    tensor_file_free(unet->average.weights);
    model_free(unet->model);
}

static bool write_state(const Unet *unet, bool average, const char *path, Error *err) {
    json_t *metadata = json_pack("{ss}", "step", short_text("%" PRId64, unet->steps).s);
    bool ok = (metadata || json_out_of_memory(err)) && path &&
              safetensors_write(path, &(average ? unet->average : unet->trained).weights->tensors, metadata, err);
    json_decref(metadata);
    return ok;
}

bool write_safetensors_unet(Conversion *c, const char *path, Error *err) {
    Unet unet = {0};
    bool ok = unet_open(&unet, c, err);
    if (ok && conversion_wants_file(c))
        ok = write_state(&unet, c->config->use_ema_weights, path, err);
    else if (ok)
        ok = write_state(&unet, false, pool_format(&c->paths, err, "%s/weights.safetensors", path), err) &&
             write_state(&unet, true, pool_format(&c->paths, err, "%s/average.safetensors", path), err);
    unet_close(&unet);
    return ok;
}

bool write_torch_unet(Conversion *c, const char *path, Error *err) {
    Unet unet = {0};
    bool ok = unet_open(&unet, c, err) && vdm_write_checkpoint(path,
                                                               &(Export){NULL, NULL, &unet.trained.weights->tensors,
                                                                         &unet.average.weights->tensors, unet.steps},
                                                               err);
    unet_close(&unet);
    return ok;
}
